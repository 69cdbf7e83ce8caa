package io.github.ulysses4j.attention.strategy;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.internal.Allocator;
import io.github.ulysses4j.attention.internal.BackwardInputs;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Kv;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.shape.HeadRange;
import io.github.ulysses4j.attention.strategy.HeadSplit.Stage;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;

/**
 * DeepSpeed-Ulysses (Jacobs et al., 2023). Both passes have three steps:
 *
 * <pre>
 * all-to-all   [batch, seq / P, heads, dim] becomes [batch, seq, heads / P, dim]
 * attention    over the whole sequence, for this rank's heads
 * all-to-all   [batch, seq, heads / P, dim] becomes [batch, seq / P, heads, dim]
 * </pre>
 *
 * <p>The attention in the middle is one kernel call, or in USP a {@link Ring}. With head groups,
 * each group goes through the three steps as one stage of a {@link Pipeline}.
 */
final class Ulysses implements StrategyProgram {
  private final AttentionShape shape;
  private final RankGroup group;
  private final HeadSplit split;
  private final Function<HeadRange, StrategyProgram> attention;

  /** Each stage's Q, K and V by heads, if the forward pass has kept them. */
  private List<Qkv> kept = List.of();

  private record StageInputs(Qkv qkv, BackwardInputs upstream) {}

  Ulysses(
      AttentionShape shape,
      RankGroup group,
      int stages,
      Function<HeadRange, StrategyProgram> attention) {
    this.shape = shape;
    this.group = group;
    this.split = HeadSplit.of(shape, group.size(), stages);
    this.attention = attention;
  }

  @Override
  public void forward(PassContext context, Qkv shard, ForwardResult into) {
    var fetched = new ArrayList<Qkv>();
    Pipeline.run(
        context,
        group,
        split.stages(),
        // 1. All-to-all: Q, K and V become [batch, seq, heads / P, dim].
        (stage, allToAll) -> qkvToHeads(stage, allToAll, shard, fetched),
        // 2. Attention.
        (stage, qkv) -> attend(context, myStage(stage), qkv),
        // 3. All-to-all: the output becomes [batch, seq / P, heads, valueDim].
        (stage, result, allToAll) -> {
          queryAllToAll(stage).toTokens(allToAll, result.out(), into.out());
          queryAllToAll(stage).toTokens(allToAll, result.lse(), into.lse());
        });
    kept = context.keepsForBackward() ? fetched : List.of();
  }

  @Override
  public void backward(PassContext context, Qkv shard, BackwardInputs upstream, Gradients into) {
    var fetched = new ArrayList<Qkv>();
    var kvGradients = new UlyssesKvGradients(context, group, split, Kv.of(into));
    Pipeline.run(
        context,
        group,
        split.stages(),
        // 1. All-to-all: dO becomes [batch, seq, heads / P, valueDim]. So do Q, K, V, if not kept.
        (stage, allToAll) ->
            new StageInputs(
                kept.isEmpty() ? qkvToHeads(stage, allToAll, shard, fetched) : kept.get(stage),
                upstream.map(each -> queryAllToAll(stage).toHeads(allToAll, each, context))),
        // 2. Attention, backward.
        (stage, inputs) -> attendBackward(context, myStage(stage), inputs, kvGradients),
        // 3. All-to-all: dQ, dK and dV become [batch, seq / P, heads, dim].
        (stage, gradients, allToAll) -> {
          Tensor dq = context.convert(gradients.dq(), shape.dtype());
          queryAllToAll(stage).toTokens(allToAll, dq, into.dq());
          kvGradients.toTokens(stage, Kv.of(gradients), allToAll);
        });
    kvGradients.finish();
  }

  /** A KV head that an earlier stage has fetched is taken from {@code fetched}, not sent again. */
  private Qkv qkvToHeads(int stage, Exchange allToAll, Qkv shard, List<Qkv> fetched) {
    Allocator allocator = allToAll.context::allocateKept;
    Tensor q = queryAllToAll(stage).toHeads(allToAll, shard.q(), allocator);
    var kvAllToAll =
        new HeadAllToAll(group.keys(), member -> split.stage(member, stage).arrivingKv());
    Kv arriving = shard.kv().map(each -> kvAllToAll.toHeads(allToAll, each, allocator));
    fetched.add((myStage(stage).isFirstForKv() ? arriving : fetched.getLast().kv()).withQueries(q));
    return fetched.getLast();
  }

  private ForwardResult attend(PassContext context, Stage stage, Qkv qkv) {
    long[] outShape = qkv.q().shape();
    outShape[3] = shape.valueDim();
    var result = ForwardResult.allocate(context, shape.dtype(), outShape);
    if (stage.queries().count() > 0) {
      attention.apply(stage.queries()).forward(context, qkv, result);
    }
    release(context, stage, qkv);
    return result;
  }

  private Gradients attendBackward(
      PassContext context, Stage stage, StageInputs inputs, UlyssesKvGradients kvGradients) {
    Qkv qkv = inputs.qkv();
    StrategyProgram program = attention.apply(stage.queries());
    BackwardInputs upstream = inputs.upstream();
    Tensor dq = program.scratchForDq(context, qkv.q(), upstream.dout());
    Gradients gradients = kvGradients.allocate(stage, qkv.kv()).withDq(dq);
    if (stage.queries().count() > 0) {
      program.backward(context, qkv, upstream, gradients);
    }
    release(context, stage, qkv);
    context.release(upstream.lse(), upstream.delta());
    if (dq != upstream.dout()) {
      context.release(upstream.dout());
    }
    return gradients;
  }

  /** Frees the inputs that no later stage uses, unless they are kept for the backward pass. */
  private static void release(PassContext context, Stage stage, Qkv qkv) {
    context.release(qkv.q());
    if (stage.isLastForKv()) {
      context.release(qkv.k(), qkv.v());
    }
  }

  private Stage myStage(int stage) {
    return split.stage(group.me(), stage);
  }

  private HeadAllToAll queryAllToAll(int stage) {
    return new HeadAllToAll(group.queries(), member -> split.stage(member, stage).queries());
  }
}
