package io.github.ulysses4j.jmh.parallel;

import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Processes;
import io.github.ulysses4j.jmh.report.ResultTable;
import io.github.ulysses4j.jmh.report.Timing;
import io.github.ulysses4j.jmh.support.AttentionTensors;
import io.github.ulysses4j.jmh.support.AttentionVariant;
import io.github.ulysses4j.jmh.support.AttentionWorkload;
import io.github.ulysses4j.jmh.support.BenchmarkRanks;
import io.github.ulysses4j.jmh.support.ShardedStep;
import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.openjdk.jmh.annotations.AuxCounters;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Warmup;

/**
 * A causal step on four ranks over slowed links: by each scheme, and by the one that {@link
 * SequenceParallelAttention#auto} picks. The counter holds what the cost model predicted.
 */
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.MILLISECONDS)
@Fork(1)
@Warmup(iterations = 1, time = 1)
@Measurement(iterations = 4, time = 500, timeUnit = TimeUnit.MILLISECONDS)
public class AutoBenchmark {
  private static final int RANKS = 4;
  private static final String AUTO = "AUTO";

  @Benchmark
  public void step(Step state, Prediction prediction) {
    state.split.run();
    prediction.predicted = state.predictedSeconds * 1e3;
  }

  /** Milliseconds. */
  @State(Scope.Thread)
  @AuxCounters(AuxCounters.Type.EVENTS)
  public static class Prediction {
    public double predicted;
  }

  /** Four ranks that share the processors, and are ready for a step. */
  @State(Scope.Thread)
  public static class Step {
    /** A strategy, and after a colon its head groups, its ring size or its other layout. */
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

    /** Heads, and after a colon a variant. With one head, Ulysses leaves three ranks idle. */
    @Param({"8:PLAIN", "1:PLAIN", "8:WINDOW"})
    public String job;

    @Param("4K")
    public String seq;

    /** Of each direction between each two ranks. */
    @Param("20")
    public double megabytesPerSecond;

    ShardedStep split;
    private double predictedSeconds;
    private final SlowLinks links = new SlowLinks(RANKS);
    private TensorArena arena;
    private List<Device> devices;

    @Setup
    public void setUp() {
      String[] words = job.split(":", 2);
      var work =
          new AttentionWorkload(
              DType.F32,
              SizeParam.parse(seq),
              Integer.parseInt(words[0]),
              64,
              AttentionVariant.valueOf(words[1]));
      arena = TensorArena.on(Device.cpu());
      devices = Stream.generate(Device::openCpu).limit(RANKS).toList();
      var world =
          new BenchmarkRanks(
              IntStream.range(0, RANKS)
                  .mapToObj(
                      rank -> Processes.defaults().connect(devices.get(rank), links.end(rank)))
                  .toList());
      links.pace(1e3 / megabytesPerSecond);
      Scheme chosen =
          scheme.equals(AUTO)
              ? onAll(
                  world,
                  rank ->
                      SequenceParallelAttention.auto(rank, work.shape(), work.seq(), work.options())
                          .scheme())
              : named();
      Hardware hardware = onAll(world, rank -> Hardware.measure(rank, work.shape(), RANKS));
      predictedSeconds =
          CostModel.of(hardware, RANKS)
              .layer(chosen, work.shape(), chosen.layout(work.seq(), RANKS), work.options())
              .seconds();
      split =
          new ShardedStep(
              work,
              AttentionTensors.random(work, arena),
              world,
              rank -> SequenceParallelAttention.of(chosen, rank));
    }

    private Scheme named() {
      String[] words = scheme.split(":", 2);
      Scheme plain = Scheme.of(Strategy.valueOf(words[0]));
      if (words.length == 1) {
        return plain;
      }
      return switch (plain.strategy()) {
        case USP -> plain.withRingSize(Integer.parseInt(words[1]));
        case RING -> plain.withContiguousLayout();
        default -> plain.withHeadGroups(Integer.parseInt(words[1]));
      };
    }

    private static <T> T onAll(BenchmarkRanks world, Function<Communicator, T> call) {
      var results = new AtomicReferenceArray<T>(RANKS);
      world.run(rank -> results.set(rank.rank(), call.apply(rank)));
      return results.get(0);
    }

    @TearDown
    public void checkAndClose() {
      try {
        split.check();
      } finally {
        split.close();
        links.close();
        devices.forEach(Device::close);
        arena.close();
      }
    }
  }

  public static ResultTable table(List<Timing> timings) {
    var table =
        new ResultTable(
            "A causal step on four ranks over slowed links.",
            "Scheme",
            "Job",
            "Measured, ms",
            "Predicted, ms",
            "Over the best named scheme");
    for (Timing timing : named(timings, "AutoBenchmark.step").toList()) {
      double predicted =
          named(timings, "AutoBenchmark.step:predicted")
              .filter(timing::agreesWith)
              .mapToDouble(Timing::seconds)
              .findFirst()
              .orElse(Double.NaN);
      double best =
          named(timings, timing.name())
              .filter(other -> !other.param("scheme").equals(AUTO))
              .filter(
                  other ->
                      Stream.of("job", "seq", "megabytesPerSecond")
                          .allMatch(key -> other.param(key).equals(timing.param(key))))
              .mapToDouble(Timing::seconds)
              .min()
              .orElse(timing.seconds());
      table.add(
          timing.param("scheme").toLowerCase(Locale.ROOT),
          timing.param("job").toLowerCase(Locale.ROOT),
          String.format(Locale.ROOT, "%.0f", timing.seconds() * 1e3),
          String.format(Locale.ROOT, "%.0f", predicted * 1e3),
          String.format(Locale.ROOT, "%.2f", timing.seconds() / best));
    }
    return table;
  }

  private static Stream<Timing> named(List<Timing> timings, String name) {
    return timings.stream().filter(timing -> timing.name().equals(name));
  }
}
