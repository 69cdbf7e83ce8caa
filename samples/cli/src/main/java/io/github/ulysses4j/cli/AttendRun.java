package io.github.ulysses4j.cli;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.SequenceLayout;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.TensorArena;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A job that is known to fit, and its run on all ranks. */
final class AttendRun {
  private final Host host;
  private final CommonOptions common;
  private final Placement placement;
  private final Job job;
  private final @Nullable Path output;

  /** Refuses a job that cannot fit. Without an output, the results are dropped. */
  AttendRun(Host host, CommonOptions common, Placement placement, Job job, @Nullable Path output) {
    MemoryPlan.check(job, common, placement, output != null, host.machine());
    this.host = host;
    this.common = common;
    this.placement = placement;
    this.job = job;
    this.output = output;
  }

  /** Runs the job, and writes the output only if all went well. */
  AttendReport run(int repeats) throws IOException {
    var unsplit = SequenceLayout.contiguous(job.queries(), 1).withKeyLength(job.keys());
    double pairs = job.shape().visiblePairs(unsplit, job.options());
    try (var progress = Progress.start(host);
        var arena = TensorArena.on(Device.cpu())) {
      Results whole = output == null ? null : Results.allocateWhole(job, arena);
      List<RankRun.Outcome> outcomes =
          placement.world().call(world -> rank(world, pairs, progress).run(repeats, whole));
      var report = new AttendReport(job, common.strategy, placement, pairs, outcomes, output);
      report.verdict().requirePassed();
      if (output != null && whole != null) {
        progress.begin("writing", 0);
        Safetensors.write(output, whole.named(job.fileLayout()));
      }
      return report;
    }
  }

  private RankRun rank(Communicator world, double pairs, Progress progress) {
    world.device().memory().setLimit(common.memoryLimit);
    LocalAttention kernel = host.kernels().apply(world.device(), progress::advance);
    return new RankRun(job, pairs, common.strategy, world, kernel, progress);
  }
}
