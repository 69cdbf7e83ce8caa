package io.github.ulysses4j.jmh;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionPass;
import io.github.ulysses4j.attention.SequenceLayout;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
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
 * A causal forward and backward pass by each strategy, beside one rank. All ranks share the same
 * worker threads, so the difference is what splitting the sequence costs.
 */
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.MILLISECONDS)
@Fork(1)
@Warmup(iterations = 2, time = 1)
@Measurement(iterations = 4, time = 500, timeUnit = TimeUnit.MILLISECONDS)
public class StrategyBenchmark {
  @Benchmark
  public void split(Split state) {
    state.run();
  }

  @Benchmark
  public void oneRank(OneRank state) {
    state.run();
  }

  /** A sequence, dealt out to ranks that are ready for a step. */
  @State(Scope.Thread)
  public abstract static class Step {
    @Param("F32")
    public DType dtype;

    @Param({"4K", "8K"})
    public String seq;

    @Param("8")
    public int heads;

    @Param("64")
    public int dim;

    private final List<SequenceParallelAttention> attentions = new ArrayList<>();
    final List<AttentionTensors> shards = new ArrayList<>();
    private Workload work;
    private AttentionOptions options;
    private SequenceLayout layout;
    private World world;
    private TensorArena arena;
    private AttentionTensors whole;

    abstract int rankCount();

    abstract SequenceParallelAttention attention(Communicator rank);

    @Setup
    public void setUp() {
      work = new Workload(dtype, Sizes.parse(seq), heads, dim, Variant.PLAIN);
      options = work.options();
      arena = TensorArena.on(Device.cpu());
      whole = AttentionTensors.random(work, arena);
      world = new World(rankCount());
      world.ranks().forEach(rank -> attentions.add(attention(rank)));
      layout = attentions.getFirst().layout(work.seq());
      for (Communicator rank : world.ranks()) {
        shards.add(whole.shard(layout, rank.rank(), world.arenaOf(rank)));
        attentions.get(rank.rank()).prepare(work.shape(), layout, options);
      }
    }

    void run() {
      world.run(rank -> step(attentions.get(rank.rank()), shards.get(rank.rank())));
    }

    private void step(SequenceParallelAttention attention, AttentionTensors mine) {
      try (AttentionPass pass =
          attention.forward(mine.q(), mine.k(), mine.v(), layout, options, mine.output())) {
        pass.backward(mine.dout(), mine.gradients());
      }
    }

    @TearDown
    public void checkAndClose() {
      try {
        for (int rank = 0; rank < shards.size(); rank++) {
          shards.get(rank).unshard(layout, rank, whole);
        }
        HeadReference.checkForwardAndBackward(work, whole);
      } finally {
        world.close();
        arena.close();
      }
    }
  }

  /** Several ranks under one strategy. */
  public static class Split extends Step {
    @Param public Strategy strategy;

    @Param("4")
    public int ranks;

    @Override
    int rankCount() {
      return ranks;
    }

    @Override
    SequenceParallelAttention attention(Communicator rank) {
      return SequenceParallelAttention.of(strategy, rank);
    }
  }

  /** One rank, which exchanges nothing. */
  public static class OneRank extends Step {
    @Override
    int rankCount() {
      return 1;
    }

    @Override
    SequenceParallelAttention attention(Communicator rank) {
      return SequenceParallelAttention.ulysses(rank);
    }
  }
}
