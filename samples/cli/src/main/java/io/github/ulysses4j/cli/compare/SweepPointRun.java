package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.ranks.MemoryCheck;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.SharedFailure;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.MemoryPool;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * One rank's surroundings while a {@link SweepWorkload} runs a point: its memory limit, its progress
 * line and its trace. Closing it gives the rank's memory back.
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
   * @param label names it in the progress line
   * @param steps how many steps it takes
   */
  record Settings(String label, int steps, long memoryLimit, String memoryAdvice) {}

  SweepPointRun(RankContext context, SweepPoint point, Settings settings, Progress progress) {
    this.context = context;
    this.point = point;
    this.settings = settings;
    this.progress = progress;
    release(); // a point that failed may have had transfers in flight when it last did this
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
   * <p>A pool's refusal ends the world, and a launcher's job does not survive that. So only threads
   * get a limit set, and {@link #checkPeak} holds processes to the user's.
   */
  void checkMemory(long bytes) {
    // The system would end the process, and not refuse it, if the estimate were too low.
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
    if (processes() == 1) {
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
   * Fails the world, unless all ranks know of the failure already. Call it before closing a group,
   * or the peers would report only that this rank has left it.
   */
  void fail(Throwable failure) {
    if (!(failure instanceof PointSkippedException || failure instanceof SharedFailure)) {
      var _ = context.world().abort(failure);
    }
  }

  int processes() {
    return context.env().seat().size();
  }

  /** Says how much work {@link #advance} will tell of in this process, or 0 if that is unknown. */
  void expect(double work) {
    if (context.isLeader()) {
      progress.begin(settings.label(), work);
    }
  }

  /** Any thread may call it. */
  void advance(long work) {
    progress.advance(work);
  }

  /** Tells that this step, counted from 1, comes next. The last is traced. */
  void beforeStep(long step) {
    if (step == settings.steps()) {
      trace = new StepTrace(context);
    }
  }

  /** Tells that the last step is over. Every rank calls it. */
  void afterSteps() {
    pool().setLimit(Long.MAX_VALUE); // a transport may pack reports, for which there is no room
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
