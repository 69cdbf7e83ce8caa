package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.cuda.AttentionParams.Backward;
import io.github.ulysses4j.attention.cuda.AttentionParams.Runs;
import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.internal.BackwardItems;
import io.github.ulysses4j.attention.mask.MaskTables;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Objects;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * The launches of one backward call, and the scratch memory in which they sum the gradients.
 *
 * @param items the work items, whatever the lengths of the segments. Those change with every batch,
 *     and the scratch should not
 */
record BackwardPlan(AttentionCall call, KernelFamily family, BackwardItems items) {
  /** AddOrder::kWordsPerItem of hopper/add_order.cuh. */
  private static final int PROGRESS_WORDS = 16;

  /**
   * Each run of each strip has a list of tiles. A launch with lists covers at most this many
   * queries, so that their memory stays linear in the length.
   */
  private static final long MOST_LISTED_QUERIES = 1 << 20;

  static BackwardPlan of(
      AttentionCall call, KernelFamily family, KernelSettings settings, int multiprocessors) {
    BackwardItems items = BackwardItems.of(call, multiprocessors);
    if (addsInOrder(call, family)) {
      items = items.inOrder();
    }
    if (settings.queriesPerItem() > 0) {
      items = items.withRunLength(settings.queriesPerItem());
    }
    return new BackwardPlan(call, family, items);
  }

  private static boolean addsInOrder(AttentionCall call, KernelFamily family) {
    return family instanceof HopperFamily && call.options().hasDeterministicBackward();
  }

  /**
   * Returns the size of each allocation that {@link #run} may make, and that of the lists. Some may
   * be 0.
   */
  LongStream scratchBlocks(Gradients into) {
    return LongStream.of(
        listBytes(),
        querySumBytes(),
        progressBytes(),
        sumsDqLikeDq() ? sumBytes(into.dq()) : 0,
        items.shareKeys() ? sumBytes(into.dk()) : 0,
        items.shareKeys() ? sumBytes(into.dv()) : 0);
  }

  long listBytes() {
    long ofKeys = TileLists.bytes(call, family, Pass.BACKWARD, runsFrom(0, items));
    return items.isAtomic()
        ? ofKeys
        : Math.max(ofKeys, TileLists.bytes(call, family, Pass.BACKWARD_QUERIES, Runs.WHOLE));
  }

  /** {@code whole} describes the call as if one launch wrote the caller's gradients. */
  void run(PassLauncher launcher, AttentionParams whole, TensorArena scratch) {
    Backward given = Objects.requireNonNull(whole.backward());
    Tensor dbias = given.into().dbias().orElse(null);
    if (dbias != null) {
      launcher.addBiasGradient(whole, whole.accumulate() ? dbias : dbias.fill(0));
    }
    BackwardItems needed = items.within(new MaskTables(call).longestSegment());
    boolean sharesKeys = needed.shareKeys();
    Gradients into = given.into();
    Tensor dq = sumsDqLikeDq() ? f32Sums(into.dq(), whole.accumulate(), scratch) : into.dq();
    Tensor dk = sharesKeys ? f32Sums(into.dk(), whole.accumulate(), scratch) : into.dk();
    Tensor dv = sharesKeys ? f32Sums(into.dv(), whole.accumulate(), scratch) : into.dv();
    Tensor querySums = words(querySumBytes(), scratch);
    Tensor progress = words(progressBytes(), scratch);
    if (querySums != null) {
      querySums.fill(0);
    }
    var sums =
        new Backward(
            given.delta(),
            Gradients.of(dq, dk, dv),
            items.isAtomic(),
            Runs.WHOLE,
            querySums,
            progress);
    for (long first = 0; first < needed.runs(); first += runsFrom(0, needed).count()) {
      if (progress != null) {
        progress.fill(0);
      }
      launcher.launch(
          Pass.BACKWARD,
          whole.with(whole.accumulate() || sharesKeys, sums.withRuns(runsFrom(first, needed))));
    }
    if (querySums != null) {
      launcher.writeQueryGradient(whole.with(whole.accumulate(), sums));
    } else if (!items.isAtomic()) {
      launcher.launch(Pass.BACKWARD_QUERIES, whole.with(whole.accumulate(), sums));
    }
    castBack(into.dq(), dq);
    castBack(into.dk(), dk);
    castBack(into.dv(), dv);
  }

  /**
   * In the deterministic mode each run gets its own launch, so that the sums have a fixed order.
   */
  private Runs runsFrom(long first, BackwardItems of) {
    boolean together = items.isAtomic() && !addsInOrder(call, family);
    long most =
        TileLists.areNeeded(call) ? Math.ceilDiv(MOST_LISTED_QUERIES, of.runLength()) : of.runs();
    return new Runs(of.runLength(), first, together ? Math.min(most, of.runs() - first) : 1);
  }

  /** Returns whether the kernel adds to an f32 tensor of dQ's shape, as Ampere's does. */
  private boolean sumsDqLikeDq() {
    return items.isAtomic() && family instanceof AmpereFamily;
  }

  private long querySumBytes() {
    if (!(family instanceof HopperFamily)) {
      return 0;
    }
    int padding = family.shape(Pass.WRITE_DQ).value("padding");
    return LongStream.of(BackwardItems.querySumShape(call, padding))
        .reduce(Float.BYTES, Math::multiplyExact);
  }

  private long progressBytes() {
    if (!addsInOrder(call, family)) {
      return 0;
    }
    var strips =
        new Strips(call, family, Pass.BACKWARD, new MaskTables(call).mostSegments(), Runs.WHOLE);
    return OptionArrays.roundedBytes(
        PROGRESS_WORDS * strips.perHead() * call.q().size(0) * call.q().size(2));
  }

  private static long sumBytes(Tensor gradient) {
    return gradient.dtype() == DType.F32 ? 0 : gradient.elementCount() * Float.BYTES;
  }

  private static @Nullable Tensor words(long bytes, TensorArena scratch) {
    return bytes == 0 ? null : scratch.allocate(DType.F32, bytes / Float.BYTES);
  }

  /** Returns an f32 tensor to add to: the gradient itself if it is f32, and otherwise scratch. */
  private static Tensor f32Sums(Tensor gradient, boolean accumulate, TensorArena scratch) {
    Tensor sums =
        gradient.dtype() == DType.F32 ? gradient : scratch.allocate(DType.F32, gradient.shape());
    return accumulate ? sums : sums.fill(0);
  }

  private static void castBack(Tensor gradient, Tensor sums) {
    if (gradient.dtype() != sums.dtype()) {
      gradient.copyFrom(sums);
    }
  }
}
