package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.attend.MemoryPlan;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.SharedFailure;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.Team;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.MemoryPool;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * One rank's surroundings while a {@link Workload} runs a point: its memory limit, its progress
 * line and its trace. Closing it gives the rank's memory back.
 */
final class Trial implements AutoCloseable {
  private final Team team;
  private final Point point;
  private final Rules rules;
  private final Progress progress;
  private @Nullable StepTrace trace;
  private Optional<Timeline> timeline = Optional.empty();

  /**
   * How a point is run.
   *
   * @param label names it in the progress line
   * @param steps how many steps it takes
   */
  record Rules(String label, int steps, long memoryLimit, String waysOut) {}

  Trial(Team team, Point point, Rules rules, Progress progress) {
    this.team = team;
    this.point = point;
    this.rules = rules;
    this.progress = progress;
    release(); // a point that failed may have had transfers in flight when it last did this
  }

  Team team() {
    return team;
  }

  Point point() {
    return point;
  }

  Rules rules() {
    return rules;
  }

  /**
   * Skips the point unless this many bytes fit the limit and the free memory. Every rank calls it.
   *
   * <p>A pool's refusal ends the world, and a launcher's job does not survive that. So only threads
   * get a limit set, and {@link #checkPeak} holds processes to the user's.
   */
  void admit(long bytes) {
    // The system would end the process, and not refuse it, if the estimate were too low.
    long share =
        team.world().device() instanceof CudaDevice
            ? Long.MAX_VALUE
            : Math.max(bytes, team.host().machine().availableBytes() / team.world().size());
    var _ =
        PointSkipped.unless(
            PointResult.Status.OUT_OF_MEMORY,
            () -> {
              MemoryPlan.check(team, bytes, rules.memoryLimit(), rules.waysOut());
              return true;
            });
    if (processes() == 1) {
      pool().setLimit(Math.min(rules.memoryLimit(), share));
    }
  }

  /** Skips the point if the worst rank's peak has passed the limit. The leader alone calls it. */
  void checkPeak(long peakBytes) {
    if (peakBytes > rules.memoryLimit()) {
      throw new PointSkipped(
          PointResult.Status.OUT_OF_MEMORY,
          "A rank took %s of memory, but --memory-limit is %s. %s"
              .formatted(
                  Text.bytes((double) peakBytes),
                  Text.bytes((double) rules.memoryLimit()),
                  rules.waysOut()));
    }
  }

  /**
   * Fails the world, unless all ranks know of the failure already. Call it before closing a group,
   * or the peers would report only that this rank has left it.
   */
  void fail(Throwable failure) {
    if (!(failure instanceof PointSkipped || failure instanceof SharedFailure)) {
      var _ = team.world().abort(failure);
    }
  }

  int processes() {
    return team.host().seat().size();
  }

  /** Says how much work {@link #advance} will tell of in this process, or 0 if that is unknown. */
  void expect(double work) {
    if (team.isLeader()) {
      progress.begin(rules.label(), work);
    }
  }

  /** Any thread may call it. */
  void advance(long work) {
    progress.advance(work);
  }

  /** Tells that this step, counted from 1, comes next. The last is traced. */
  void beforeStep(long step) {
    if (step == rules.steps()) {
      trace = new StepTrace(team);
    }
  }

  /** Tells that the last step is over. Every rank calls it. */
  void afterSteps() {
    pool().setLimit(Long.MAX_VALUE); // a transport may pack reports, for which there is no room
    if (trace != null) {
      timeline = trace.finish().map(Timeline::cropped);
    }
  }

  /** Returns the last step's timeline, on the leader. */
  Optional<Timeline> timeline() {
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
    return team.world().device().memory();
  }
}
