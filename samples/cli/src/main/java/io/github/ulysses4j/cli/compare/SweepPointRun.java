package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.SharedFailure;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.MemoryCheck;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.MemoryPool;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Manages one rank's memory limit, progress line and trace while a {@link SweepWorkload} runs a
 * point. Closing it releases the memory that the rank's pool has cached.
 */
final class SweepPointRun implements AutoCloseable {
  private final RankContext context;
  private final SweepPoint point;
  private final Settings settings;
  private final Progress progress;
  private @Nullable StepTrace trace;
  private Optional<StepTimeline> timeline = Optional.empty();

  /**
   * How a point is run.
   *
   * @param label the point's name in the progress line
   * @param steps how many steps the point runs
   */
  record Settings(String label, int steps, long memoryLimit, String memoryAdvice) {}

  SweepPointRun(RankContext context, SweepPoint point, Settings settings, Progress progress) {
    this.context = context;
    this.point = point;
    this.settings = settings;
    this.progress = progress;
    release(); // after a failed point, transfers in flight may have held memory past close()
  }

  RankContext context() {
    return context;
  }

  SweepPoint point() {
    return point;
  }

  Settings settings() {
    return settings;
  }

  /**
   * Skips the point unless this many bytes fit the limit and the free memory. Every rank calls it.
   *
   * <p>An allocation that the pool refuses fails the communicator, and a launcher's job does not
   * survive that. So the pool's limit is set only for thread ranks. For process ranks, {@link
   * #checkPeak} compares the peak with the limit afterwards.
   */
  void checkMemory(long bytes) {
    // Cap each CPU rank at its share of the free memory: if the estimate is too low, the operating
    // system would kill the process rather than refuse an allocation.
    long share =
        context.world().device() instanceof CudaDevice
            ? Long.MAX_VALUE
            : Math.max(bytes, context.env().system().availableBytes() / context.world().size());
    var _ =
        PointSkippedException.unless(
            SweepPointResult.Status.OUT_OF_MEMORY,
            () -> {
              MemoryCheck.check(context, bytes, settings.memoryLimit(), settings.memoryAdvice());
              return true;
            });
    if (context.env().processes() == 1) {
      pool().setLimit(Math.min(settings.memoryLimit(), share));
    }
  }

  /** Skips the point if the worst rank's peak has passed the limit. The leader alone calls it. */
  void checkPeak(long peakBytes) {
    if (peakBytes > settings.memoryLimit()) {
      throw new PointSkippedException(
          SweepPointResult.Status.OUT_OF_MEMORY,
          "A rank took %s of memory, but --memory-limit is %s. %s"
              .formatted(
                  Text.bytes((double) peakBytes),
                  Text.bytes((double) settings.memoryLimit()),
                  settings.memoryAdvice()));
    }
  }

  /**
   * Aborts the world, unless all ranks know of the failure already. Call it before closing a group,
   * or the other ranks would report only that this rank left the group.
   */
  void fail(Throwable failure) {
    if (!(failure instanceof PointSkippedException || failure instanceof SharedFailure)) {
      var _ = context.world().abort(failure);
    }
  }

  /** Starts the progress line, with this process's total work, or 0 if that is unknown. */
  void expect(double work) {
    if (context.isLeader()) {
      progress.begin(settings.label(), work);
    }
  }

  /** Reports progress. Any thread may call it. */
  void advance(long work) {
    progress.advance(work);
  }

  /** Call it before each step, counted from 1. It starts the trace before the last step. */
  void beforeStep(long step) {
    if (step == settings.steps()) {
      trace = new StepTrace(context);
    }
  }

  /** Every rank calls it after the last step. */
  void afterSteps() {
    pool().setLimit(Long.MAX_VALUE); // a transport may need pool memory to send the reports
    if (trace != null) {
      timeline = trace.finish().map(StepTimeline::cropped);
    }
  }

  /** Returns the last step's timeline, on the leader. */
  Optional<StepTimeline> timeline() {
    return timeline;
  }

  @Override
  public void close() {
    if (trace != null) {
      trace.close();
    }
    release();
  }

  private void release() {
    pool().setLimit(Long.MAX_VALUE);
    pool().trim();
    pool().resetPeak();
  }

  private MemoryPool pool() {
    return context.world().device().memory();
  }
}
