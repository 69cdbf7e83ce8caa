package io.github.ulysses4j.attention.strategy;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.internal.Kv;
import io.github.ulysses4j.attention.shape.HeadRange;
import io.github.ulysses4j.attention.strategy.HeadSplit.Stage;
import io.github.ulysses4j.memory.DType;
import org.jspecify.annotations.Nullable;

/**
 * Returns dK and dV to the owners of their tokens, in {@link Ulysses}' backward pass. Under GQA,
 * the query heads of one KV head may be spread over several stages or several ranks, each of which
 * computes a part of its gradient. Such parts are summed in f32, so that the result rounds once.
 */
final class UlyssesKvGradients {
  private final PassContext context;
  private final RankGroup group;
  private final HeadSplit split;
  private final Kv into;

  /** Whether ranks share KV heads. Their parts are then added up by the owner of the tokens. */
  private final boolean replicated;

  private final DType sentType;
  private final Kv received;

  /** The sum so far for a KV head that later stages use too. */
  private @Nullable Kv unfinished;

  UlyssesKvGradients(PassContext context, RankGroup group, HeadSplit split, Kv into) {
    this.context = context;
    this.group = group;
    this.split = split;
    this.into = into;
    replicated = split.replicatesKvHeads();
    sentType = replicated ? F32 : into.k().dtype();
    received = replicated ? into.map(each -> context.zero(context.bufferFor(each, F32))) : into;
  }

  /** Allocates one stage's dK and dV, {@code [batch, seq, stage's KV heads, dim]}. */
  Kv allocate(Stage stage, Kv kv) {
    boolean complete = stage.isFirstForKv() && stage.isLastForKv();
    return kv.like(context, complete ? sentType : F32, group.keys().total());
  }

  /** Takes one stage's dK and dV, and adds to the all-to-all those that are now complete. */
  void toTokens(int stage, Kv dkv, Exchange allToAll) {
    if (unfinished != null) {
      dkv.zip(unfinished, context::add);
      context.release(unfinished.tensors());
    }
    boolean complete = split.stage(group.me(), stage).isLastForKv();
    unfinished = complete ? null : dkv;
    Kv leaving =
        dkv.map(each -> complete ? context.convert(each, sentType) : HeadRange.NONE.of(each));
    var keys = new HeadAllToAll(group.keys(), member -> split.stage(member, stage).leavingKv());
    leaving.zip(
        received,
        replicated
            ? (byHeads, sum) -> keys.addToTokens(allToAll, byHeads, sum)
            : (byHeads, byTokens) -> keys.toTokens(allToAll, byHeads, byTokens));
  }

  /** Rounds the sums into the caller's tensors, after the last all-to-all. */
  void finish() {
    into.zip(received, context::writeBack);
  }
}
