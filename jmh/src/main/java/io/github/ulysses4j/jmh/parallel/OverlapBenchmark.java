package io.github.ulysses4j.jmh.parallel;

import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Meter;
import io.github.ulysses4j.collectives.Processes;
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
import java.util.concurrent.TimeUnit;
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
 * A causal step on two ranks of one thread each, over a link that takes a set time for the step's
 * bytes, beside the same step over a link that only copies. The counters hold how long the busier
 * rank was blocked: on a shared host, that varies far less than the step does. What it does not
 * grow by is hidden.
 */
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.MILLISECONDS)
@Fork(1)
@Warmup(iterations = 1, time = 1)
@Measurement(iterations = 9, time = 100, timeUnit = TimeUnit.MILLISECONDS)
public class OverlapBenchmark {
  @Benchmark
  public void bothLinks(Step state, Idle idle) {
    idle.fastLink = state.idleMillis(0);
    idle.slowLink = state.idleMillis(state.linkMillis);
  }

  /** Milliseconds, for the last step over each link. */
  @State(Scope.Thread)
  @AuxCounters(AuxCounters.Type.EVENTS)
  public static class Idle {
    public double fastLink;
    public double slowLink;
  }

  /** Two ranks that are ready for a step. */
  @State(Scope.Thread)
  public static class Step {
    /** A strategy, and after a colon its head groups. Plain Ulysses overlaps nothing. */
    @Param({"ULYSSES", "ULYSSES:8", "RING", "ALLGATHER", "DISTFLASH"})
    public String method;

    @Param("4K")
    public String seq;

    @Param("16")
    public int heads;

    @Param("64")
    public int dim;

    /** How long the slowed link's busier direction takes for one step's bytes. */
    @Param("250")
    public long linkMillis;

    ShardedStep split;
    private final SlowLinks links = new SlowLinks(2);
    private long stepBytes;
    private TensorArena arena;
    private List<Communicator> ranks;
    private List<Device> devices;

    @Setup
    public void setUp() {
      var work =
          new AttentionWorkload(
              DType.F32, SizeParam.parse(seq), heads, dim, AttentionVariant.PLAIN);
      arena = TensorArena.on(Device.cpu());
      devices = Stream.generate(() -> Device.openCpu(Runnable::run, 1)).limit(2).toList();
      ranks =
          IntStream.range(0, 2)
              .mapToObj(rank -> Processes.defaults().connect(devices.get(rank), links.end(rank)))
              .toList();
      split =
          new ShardedStep(
              work,
              AttentionTensors.random(work, arena),
              new BenchmarkRanks(ranks),
              this::attention);
      stepBytes = links.busiestBytes(split::run);
    }

    double idleMillis(long transferMillis) {
      links.pace((double) transferMillis * 1e6 / (double) stepBytes);
      List<Meter> before = ranks.stream().map(Communicator::meter).toList();
      split.run();
      return ranks.stream()
          .map(rank -> rank.meter().since(before.get(rank.rank())))
          .mapToDouble(step -> (double) (step.communicationNanos() + step.idleNanos()) / 1e6)
          .min()
          .orElseThrow();
    }

    private SequenceParallelAttention attention(Communicator rank) {
      List<String> words = List.of(method.split(":", 2));
      Scheme plain = Scheme.of(Strategy.valueOf(words.getFirst()));
      return SequenceParallelAttention.of(
          words.size() == 1 ? plain : plain.withHeadGroups(Integer.parseInt(words.getLast())),
          rank);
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
}
