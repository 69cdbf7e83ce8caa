package io.github.ulysses4j.jmh;

import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Processes;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import java.util.stream.Stream;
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
 * A causal step on two ranks of one thread each, over a link that takes a set time for the step's
 * bytes, beside the same step over a link that only copies. What the step does not grow by is
 * hidden.
 */
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.MILLISECONDS)
@Fork(1)
@Warmup(iterations = 1, time = 1)
@Measurement(iterations = 6, time = 100, timeUnit = TimeUnit.MILLISECONDS)
public class OverlapBenchmark {
  @Benchmark
  public void slowLink(Slow state) {
    state.split.run();
  }

  @Benchmark
  public void fastLink(Step state) {
    state.split.run();
  }

  /** Two ranks that are ready for a step. */
  @State(Scope.Thread)
  public static class Step {
    /** A strategy, and after a colon its head groups. Plain Ulysses overlaps nothing. */
    @Param({"ULYSSES", "ULYSSES:8", "RING", "ALLGATHER", "DISTFLASH"})
    public String method;

    @Param("8K")
    public String seq;

    @Param("16")
    public int heads;

    @Param("64")
    public int dim;

    final SlowLinks links = new SlowLinks();
    SplitStep split;
    private TensorArena arena;
    private List<ExecutorService> threads;
    private List<Device> devices;

    @Setup
    public void setUp() {
      var work = new Workload(DType.F32, Sizes.parse(seq), heads, dim, Variant.PLAIN);
      arena = TensorArena.on(Device.cpu());
      threads = Stream.generate(Executors::newSingleThreadExecutor).limit(2).toList();
      devices = threads.stream().map(thread -> Device.openCpu(thread, 1)).toList();
      List<Communicator> ranks =
          IntStream.range(0, 2)
              .mapToObj(rank -> Processes.defaults().connect(devices.get(rank), links.end(rank)))
              .toList();
      split =
          new SplitStep(
              work, AttentionTensors.random(work, arena), new World(ranks), this::attention);
      links.pace(TimeUnit.MILLISECONDS.toNanos(transferMillis()), split::run);
    }

    long transferMillis() {
      return 0;
    }

    private SequenceParallelAttention attention(Communicator rank) {
      List<String> words = List.of(method.split(":", 2));
      var attention = SequenceParallelAttention.of(Strategy.valueOf(words.getFirst()), rank);
      return words.size() == 1
          ? attention
          : attention.withHeadGroups(Integer.parseInt(words.getLast()));
    }

    @TearDown
    public void checkAndClose() {
      try {
        split.check();
      } finally {
        split.close();
        links.close();
        devices.forEach(Device::close);
        threads.forEach(ExecutorService::close);
        arena.close();
      }
    }
  }

  /** The same, over a slowed link. */
  public static class Slow extends Step {
    /** How long the busier direction takes for one step's bytes. */
    @Param("1000")
    public long linkMillis;

    @Override
    long transferMillis() {
      return linkMillis;
    }
  }
}
