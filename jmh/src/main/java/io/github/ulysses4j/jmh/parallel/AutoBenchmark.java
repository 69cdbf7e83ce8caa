package io.github.ulysses4j.jmh.parallel;

import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.jmh.support.AttentionVariant;
import io.github.ulysses4j.jmh.support.BenchmarkRanks;
import io.github.ulysses4j.jmh.support.CausalWorkload;
import io.github.ulysses4j.jmh.support.ShardedStep;
import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.jmh.support.TimedBenchmark;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.function.Function;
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
 * A causal step on four ranks over slowed links: with each scheme, and with the one that {@link
 * SequenceParallelAttention#auto} picks. A JMH counter holds the time that the cost model
 * predicted.
 */
@Warmup(iterations = 1, time = 1)
@Measurement(iterations = 4, time = 500, timeUnit = TimeUnit.MILLISECONDS)
public class AutoBenchmark extends TimedBenchmark {
  private static final int RANKS = 4;
  public static final String AUTO = "AUTO";

  @Benchmark
  public void step(Step state, Prediction prediction) {
    state.split.run();
    prediction.predicted = state.predictedSeconds * 1e3;
  }

  /** The cost model's prediction, in milliseconds. */
  @State(Scope.Thread)
  @AuxCounters(AuxCounters.Type.EVENTS)
  public static class Prediction {
    public double predicted;
  }

  /** Four ranks that share the processors, and are ready for a step. */
  @State(Scope.Thread)
  public static class Step {
    /** {@code AUTO}, or a scheme as {@link SchemeParam} reads it. */
    @Param({
      AUTO,
      "ULYSSES",
      "ULYSSES:2",
      "RING",
      "RING:contiguous",
      "USP:2",
      "ALLGATHER",
      "DISTFLASH",
      "MEGATRON"
    })
    public String scheme;

    /** The heads, a colon and a variant. With one head, Ulysses leaves three ranks idle. */
    @Param({"8:PLAIN", "1:PLAIN", "8:WINDOW"})
    public String job;

    @Param("4K")
    public String seq;

    /** The speed of each direction of each link. */
    @Param("20")
    public double megabytesPerSecond;

    ShardedStep split;
    private double predictedSeconds;
    private final SlowLinks links = new SlowLinks(RANKS);

    @Setup
    public void setUp() {
      String[] words = job.split(":", 2);
      int heads = Integer.parseInt(words[0]);
      AttentionVariant variant = AttentionVariant.valueOf(words[1]);
      var work = new CausalWorkload(DType.F32, SizeParam.parse(seq), heads, 64, variant);
      BenchmarkRanks world = links.connect(Device::openCpu);
      links.setNanosPerByte(1e3 / megabytesPerSecond);
      Function<Communicator, Scheme> auto =
          rank ->
              SequenceParallelAttention.auto(rank, work.shape(), work.seq(), work.options())
                  .scheme();
      Scheme chosen = scheme.equals(AUTO) ? onAll(world, auto) : SchemeParam.parse(scheme);
      Hardware hardware = onAll(world, rank -> Hardware.measure(rank, work.shape(), RANKS));
      predictedSeconds =
          CostModel.of(hardware, RANKS)
              .layer(chosen, work.shape(), chosen.layout(work.seq(), RANKS), work.options())
              .seconds();
      split = new ShardedStep(work, world, rank -> SequenceParallelAttention.of(chosen, rank));
    }

    private static <T> T onAll(BenchmarkRanks world, Function<Communicator, T> call) {
      var results = new AtomicReferenceArray<T>(RANKS);
      world.run(rank -> results.set(rank.rank(), call.apply(rank)));
      return results.get(0);
    }

    @TearDown
    public void checkAndClose() {
      try (var _ = links) {
        split.checkAndClose();
      }
    }
  }
}
