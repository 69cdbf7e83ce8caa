package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.SharedFailure;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.ranks.MemoryCheck;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.collectives.Trace;
import io.github.ulysses4j.memory.TensorArena;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * One rank's collective work around {@link AttendPasses}: it checks the memory, gathers all ranks'
 * measurements, and writes the output and the trace.
 */
public final class AttendRun {
  private final RankContext context;
  private final Deployment deployment;
  private final Progress progress;
  private final AttentionJob job;
  private final AttendPasses rank;

  /** Refuses a job that the strategy cannot run or that does not fit. Every rank calls it. */
  public AttendRun(
      RankContext context,
      CommonOptions common,
      Scheme scheme,
      Deployment deployment,
      Progress progress,
      AttentionJob job) {
    this.context = context;
    this.deployment = deployment;
    this.progress = progress;
    this.job = job;
    rank = context.failTogether(() -> new AttendPasses(context, common, scheme, job, progress));
    MemoryCheck.check(
        context,
        context.failTogether(rank::poolBytes),
        common.memoryLimit,
        "Use a shorter sequence, a smaller batch or fewer heads.");
  }

  /** Returns the report on the leader. The output is written only if all went well. */
  public Optional<AttendReport> run(int repeats, @Nullable Path output, @Nullable Path trace)
      throws IOException {
    double pairs = context.broadcast(Double.class, this::visiblePairs);
    try (var arena = TensorArena.on(context.world().device())) {
      Supplier<ResultShard> passes = () -> rank.run(repeats, pairs / deployment.processes(), arena);
      ResultShard results = trace == null ? passes.get() : traced(passes, trace);
      List<AttendPasses.Outcome> outcomes =
          context.gather(AttendPasses.Outcome.class, rank.outcome(results, pairs));
      Optional<AttendReport> report =
          context.isLeader()
              ? Optional.of(new AttendReport(job, deployment, pairs, outcomes, output))
              : Optional.empty();
      context.onLeader(() -> report.orElseThrow().checkResult().requirePassed());
      if (output != null) {
        if (context.isLeader()) {
          progress.begin("writing", 0);
        }
        new ShardedFile(context, results.shards(job.fileLayout(), rank.layout(), context.world()))
            .write(output);
      }
      return report;
    }
  }

  private ResultShard traced(Supplier<ResultShard> passes, Path file) {
    try (var trace = Trace.start(context.world())) {
      ResultShard results = passes.get();
      trace.write(file);
      return results;
    } catch (IOException e) {
      // Trace.write throws on all ranks.
      throw new SharedFailure(Failures.describe(e), Failures.FAILED);
    }
  }

  private double visiblePairs() {
    var unsplit = TokenLayout.contiguous(job.queries(), 1).withKeyLength(job.keys());
    return job.shape().visiblePairs(unsplit, job.options());
  }
}
