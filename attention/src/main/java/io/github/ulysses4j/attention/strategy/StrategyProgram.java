package io.github.ulysses4j.attention.strategy;

import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.internal.BackwardInputs;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.shape.HeadRange;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;

/**
 * One strategy's forward and backward pass, for one problem on one rank. The arguments have been
 * checked, and all ranks have agreed on the call.
 *
 * <p>An instance serves one forward pass, and remembers what that pass kept for the backward pass.
 * A new instance runs the backward pass from its arguments alone.
 */
interface StrategyProgram {
  /** Takes this rank's shard of Q, K and V, and writes the result for its queries. */
  void forward(PassContext context, Qkv shard, ForwardResult into);

  void backward(PassContext context, Qkv shard, BackwardInputs upstream, Gradients into);

  /**
   * Returns a scratch tensor in which {@link #backward} computes dQ with no buffer of its own. That
   * may be {@code dout} itself, which must be scratch that nothing else reads.
   */
  default Tensor scratchForDq(PassContext context, Tensor q, Tensor dout) {
    return context.allocate(DType.F32, q.shape());
  }

  static StrategyProgram of(Scheme scheme, AttentionProblem problem) {
    int ranks = problem.layout().ranks();
    if (ranks == 1 && scheme.strategy() != Strategy.COLAI) {
      return new OneRank(problem, HeadRange.all(problem.shape().heads()));
    }
    return switch (scheme.strategy()) {
      case ULYSSES, RING, USP -> unified(scheme, problem);
      case ALLGATHER -> new AllGather(problem, scheme.headGroups(problem.shape(), ranks));
      case DISTFLASH -> new DistFlash(problem);
      case MEGATRON -> new Megatron(problem);
      case COLAI -> new RingSelfAttention(problem);
    };
  }

  /**
   * USP (Fang and Zhao, 2024) runs Ulysses within each group of ranks, and a ring between the
   * groups. Plain Ulysses is the case of one group, and a plain ring that of groups of one rank.
   */
  private static StrategyProgram unified(Scheme scheme, AttentionProblem problem) {
    TokenLayout layout = problem.layout();
    int ringSize = scheme.ringSize(problem.shape(), layout.ranks());
    int groupSize = layout.ranks() / ringSize;
    RankGroup ring = RankGroup.acrossGroups(layout, problem.rank(), groupSize);
    if (groupSize == 1) {
      return new Ring(problem, ring, HeadRange.all(problem.shape().heads()));
    }
    return new Ulysses(
        problem.shape(),
        RankGroup.consecutive(layout, problem.rank(), groupSize),
        scheme.givenHeadGroups().orElse(1),
        heads -> ringSize == 1 ? new OneRank(problem, heads) : new Ring(problem, ring, heads));
  }
}
