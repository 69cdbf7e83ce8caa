package io.github.ulysses4j.jmh.parallel;

import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Meter;
import io.github.ulysses4j.jmh.support.AttentionVariant;
import io.github.ulysses4j.jmh.support.BenchmarkRanks;
import io.github.ulysses4j.jmh.support.CausalWorkload;
import io.github.ulysses4j.jmh.support.ShardedStep;
import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.jmh.support.TimedBenchmark;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.AuxCounters;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/**
 * Measures how much communication a strategy hides behind compute. Two ranks of one thread each run
 * a causal step twice: over a fast link that only copies, and over a slow link that takes a set
 * time for the step's bytes. The hidden share is the part of that time that does not add to the
 * time for which the busier rank is blocked. On a shared host, that blocked time varies far less
 * than the whole step's time does.
 */
@Warmup(iterations = 1, time = 1)
@Measurement(iterations = 9, time = 100, timeUnit = TimeUnit.MILLISECONDS)
public class OverlapBenchmark extends TimedBenchmark {
  @Benchmark
  public void bothLinks(Step state, BlockedTimes blocked) {
    blocked.fastLink = state.blockedMillis(0);
    blocked.slowLink = state.blockedMillis(state.linkMillis);
  }

  /** The milliseconds for which the busier rank was blocked in the last step over each link. */
  @State(Scope.Thread)
  @AuxCounters(AuxCounters.Type.EVENTS)
  public static class BlockedTimes {
    public double fastLink;
    public double slowLink;
  }

  /** Two ranks that are ready for a step. */
  @State(Scope.Thread)
  public static class Step {
    /** A scheme as {@link SchemeParam} reads it. Plain Ulysses overlaps nothing. */
    @Param({"ULYSSES", "ULYSSES:8", "RING", "ALLGATHER", "DISTFLASH"})
    public String method;

    @Param("4K")
    public String seq;

    @Param("16")
    public int heads;

    @Param("64")
    public int dim;

    /** How long the slow link takes for one step's bytes, in its busier direction. */
    @Param("250")
    public long linkMillis;

    ShardedStep split;
    private final SlowLinks links = new SlowLinks(2);
    private long stepBytes;

    private List<Communicator> ranks;

    @Setup
    public void setUp() {
      var work =
          new CausalWorkload(DType.F32, SizeParam.parse(seq), heads, dim, AttentionVariant.PLAIN);
      BenchmarkRanks world = links.connect(() -> Device.openCpu(Runnable::run, 1));
      ranks = world.ranks();
      split =
          new ShardedStep(
              work, world, rank -> SequenceParallelAttention.of(SchemeParam.parse(method), rank));
      stepBytes = links.busiestBytes(split::run);
    }

    double blockedMillis(long transferMillis) {
      links.setNanosPerByte((double) transferMillis * 1e6 / (double) stepBytes);
      List<Meter> before = ranks.stream().map(Communicator::meter).toList();
      split.run();
      return ranks.stream()
          .map(rank -> rank.meter().since(before.get(rank.rank())))
          .mapToDouble(step -> (double) (step.communicationNanos() + step.idleNanos()) / 1e6)
          .min()
          .orElseThrow();
    }

    @TearDown
    public void checkAndClose() {
      try (var _ = links) {
        split.checkAndClose();
      }
    }
  }
}
