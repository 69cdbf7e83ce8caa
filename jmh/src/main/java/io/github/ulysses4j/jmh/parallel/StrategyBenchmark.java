package io.github.ulysses4j.jmh.parallel;

import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.jmh.support.AttentionVariant;
import io.github.ulysses4j.jmh.support.BenchmarkRanks;
import io.github.ulysses4j.jmh.support.CausalWorkload;
import io.github.ulysses4j.jmh.support.ShardedStep;
import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.jmh.support.TimedBenchmark;
import io.github.ulysses4j.memory.DType;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Measurement;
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
@Warmup(iterations = 2, time = 1)
@Measurement(iterations = 4, time = 500, timeUnit = TimeUnit.MILLISECONDS)
public class StrategyBenchmark extends TimedBenchmark {
  @Benchmark
  public void split(Split state) {
    state.split.run();
  }

  @Benchmark
  public void oneRank(OneRank state) {
    state.split.run();
  }

  /** Ranks that hold their shards of a sequence, ready for a step. */
  @State(Scope.Thread)
  public abstract static class Step {
    @Param("F32")
    public DType dtype;

    @Param("4K")
    public String seq;

    @Param("8")
    public int heads;

    @Param("64")
    public int dim;

    ShardedStep split;

    abstract ShardedStep shard(CausalWorkload work);

    @Setup
    public void setUp() {
      long tokens = SizeParam.parse(seq);
      split = shard(new CausalWorkload(dtype, tokens, heads, dim, AttentionVariant.PLAIN));
    }

    @TearDown
    public void checkAndClose() {
      split.checkAndClose();
    }
  }

  /** Several ranks under one strategy. */
  public static class Split extends Step {
    @Param public Strategy strategy;

    @Param("4")
    public int ranks;

    @Override
    ShardedStep shard(CausalWorkload work) {
      return new ShardedStep(work, new BenchmarkRanks(ranks), this::attention);
    }

    private SequenceParallelAttention attention(Communicator rank) {
      // With these heads, USP would otherwise choose a ring of 1, which is plain Ulysses.
      return strategy == Strategy.USP && ranks % 2 == 0
          ? SequenceParallelAttention.usp(rank, 2)
          : SequenceParallelAttention.of(strategy, rank);
    }
  }

  /** One rank, which exchanges nothing. */
  public static class OneRank extends Step {
    @Override
    ShardedStep shard(CausalWorkload work) {
      return new ShardedStep(work, new BenchmarkRanks(1), SequenceParallelAttention::ulysses);
    }
  }
}
