package io.github.ulysses4j.attention.strategy;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.cpu.ScoreRows;
import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.internal.BackwardInputs;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.attention.shape.Axes;
import io.github.ulysses4j.attention.shape.HeadRange;
import io.github.ulysses4j.attention.shape.TokenRange;
import io.github.ulysses4j.memory.Matmul;
import io.github.ulysses4j.memory.Tensor;
import java.util.function.BiConsumer;
import java.util.function.LongUnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * A baseline: Colossal-AI's Ring Self-Attention (Li et al., 2021). K goes around the ring to fill
 * whole rows of scores, a softmax turns the scores into weights, and V goes around to be weighted.
 * A pass keeps the weights. In the backward pass V and K go around once more, and their gradients
 * are reduce-scattered.
 *
 * <p>The products work on <i>matrices</i>: f32 {@code [batch * kvHeads, rows, columns]}, in which
 * the query heads of one KV head are stacked as rows.
 */
final class RingSelfAttention implements StrategyProgram {
  private final AttentionProblem problem;
  private final AttentionShape shape;
  private final RankGroup ring;
  private final float scale;
  private @Nullable Tensor kept;

  RingSelfAttention(AttentionProblem problem) {
    this.problem = problem;
    shape = problem.shape();
    ring = RankGroup.allRanks(problem.layout(), problem.rank());
    scale = problem.options().scale(shape.dim());
  }

  @Override
  public void forward(PassContext context, Qkv shard, ForwardResult into) {
    Tensor weights = weights(context, shard, into.lse()); // W = softmax(Q Kᵀ)
    weightedSum(context, weights, shard.v(), 1, into.out()); // O = W V
    kept = context.keepsForBackward() ? weights : null;
  }

  @Override
  public void backward(PassContext context, Qkv shard, BackwardInputs upstream, Gradients into) {
    // The softmax's gradient computes rowsum(dW * W) itself, so delta's buffer can take the lse.
    Tensor weights = kept == null ? weights(context, shard, upstream.delta()) : kept;
    Tensor scores = context.allocate(F32, weights.shape());
    fillScores(context, upstream.dout(), shard.v(), 1, scores); // dW = dO Vᵀ
    context.elementwise("softmax", () -> ScoreRows.softmaxGradient(scores, weights)); // now dS
    weightedSum(context, scores, shard.k(), scale, into.dq()); // dQ = dS K
    sumOverQueries(context, scores, shard.q(), scale, into.dk()); // dK = dSᵀ Q
    sumOverQueries(context, weights, upstream.dout(), 1, into.dv()); // dV = Wᵀ dO
  }

  /** Returns softmax(Q Kᵀ), {@code [batch, heads, seq / P, seq]}. */
  private Tensor weights(PassContext context, Qkv shard, Tensor lse) {
    TokenLayout layout = problem.layout();
    long keys = layout.keys().length();
    Tensor scores =
        context.allocateKept(F32, shape.batch(), shape.heads(), shard.q().size(1), keys);
    fillScores(context, shard.q(), shard.k(), scale, scores);
    Band band = Band.of(problem.options(), layout.length(), keys);
    LongUnaryOperator visibleKeys =
        row -> Math.clamp(band.end(layout.position(ring.me(), row) + 1), 0, keys);
    context.elementwise("softmax", () -> ScoreRows.softmax(scores, lse, visibleKeys));
    return scores;
  }

  /** Fills the scores with the products of this rank's rows and all ranks' keys or values. */
  private void fillScores(PassContext context, Tensor rows, Tensor kv, float alpha, Tensor scores) {
    Tensor left = headsFirst(context, rows);
    passAround(
        context,
        kv,
        scores,
        (columns, right) ->
            Matmul.multiply(columns, matrices(left), right.transpose(1, 2), alpha, 0));
    context.release(left);
  }

  /** Sums all ranks' keys or values, weighted by each row of scores. */
  private void weightedSum(
      PassContext context, Tensor scores, Tensor kv, float alpha, Tensor into) {
    Tensor sum = context.zero(allocateHeadsFirst(context, into, into.size(1)));
    passAround(
        context,
        kv,
        scores,
        (columns, right) -> Matmul.multiply(matrices(sum), columns, right, alpha, 1));
    context.copy(into, sum.transpose(1, 2));
    context.release(sum);
  }

  /** Sums this rank's rows, weighted by each column of scores, and reduce-scatters the result. */
  private void sumOverQueries(
      PassContext context, Tensor scores, Tensor rows, float alpha, Tensor into) {
    Tensor right = headsFirst(context, rows);
    Tensor whole = allocateHeadsFirst(context, into, ring.keys().total());
    Tensor left = matrices(scores).transpose(1, 2);
    context.scoreProduct(
        scores,
        into.size(3),
        () -> Matmul.multiply(matrices(whole), left, matrices(right), alpha, 0));
    Tensor sum = context.zero(context.bufferFor(into, F32));
    var reduceScatter = new Exchange(context, ring);
    new HeadAllToAll(ring.keys(), _ -> HeadRange.all(shape.kvHeads()))
        .addToTokens(reduceScatter, whole.transpose(1, 2), sum);
    reduceScatter.thenRelease(right, whole).startAllToAll().await();
    context.writeBack(into, sum);
  }

  /**
   * Passes a shard of K or V around the ring. For each range of keys, {@code product} gets the
   * matrices of their columns of scores, and of the keys or values themselves.
   */
  private void passAround(
      PassContext context, Tensor own, Tensor scores, BiConsumer<Tensor, Tensor> product) {
    Tensor here = own;
    for (int step = 0, next; step < ring.size(); step = next) {
      context.beginStep(step, ring.size());
      next = context.stepAfter(step, ring.size());
      var hop = new Exchange(context, ring).thenRelease(here);
      Tensor shard = headsFirst(context, here);
      if (next < ring.size()) {
        long tokens = ring.keys().count(ring.before(next));
        hop.send(ring.after(1), here);
        here = context.allocate(own.dtype(), Axes.withTokens(own, tokens));
        hop.receive(ring.before(1), here).start();
      }
      for (TokenRange keys : ring.keys().of(ring.before(step))) {
        Tensor columns = matrices(scores).slice(2, keys.start(), keys.length());
        Tensor rows = matrices(shard).slice(1, keys.localStart(), keys.length());
        context.scoreProduct(columns, own.size(3), () -> product.accept(columns, rows));
      }
      context.release(shard);
      hop.await();
    }
  }

  /** Copies {@code [batch, seq, heads, dim]} to f32 {@code [batch, heads, seq, dim]}. */
  private static Tensor headsFirst(PassContext context, Tensor rows) {
    Tensor copy = allocateHeadsFirst(context, rows, rows.size(1));
    context.copy(copy, rows.transpose(1, 2));
    return copy;
  }

  private static Tensor allocateHeadsFirst(PassContext context, Tensor like, long tokens) {
    return context.allocate(F32, like.size(0), like.size(2), tokens, like.size(3));
  }

  /** Views a contiguous {@code [batch, heads, rows, columns]} as matrices. */
  private Tensor matrices(Tensor headsFirst) {
    long rows = headsFirst.size(1) / shape.kvHeads() * headsFirst.size(2);
    return headsFirst.reshape(shape.batch() * shape.kvHeads(), rows, headsFirst.size(3));
  }
}
