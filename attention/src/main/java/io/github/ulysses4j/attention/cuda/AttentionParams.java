package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.internal.Dropout;
import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Writes the struct {@code Params} of params.cuh. Change the two together.
 *
 * @param out the output, or its gradient in a backward pass
 * @param accumulate whether the forward pass merges into its results, or the backward pass adds
 */
record AttentionParams(
    AttentionCall call, Tensor out, Tensor lse, boolean accumulate, @Nullable Backward backward) {
  /**
   * The most queries or keys of a call, so that an index plus {@link #MAX_DISTANCE} fits an int.
   */
  static final int MAX_LENGTH = 1 << 29;

  private static final int MAX_DISTANCE = 1 << 30;
  private static final int BYTES = 520;

  /**
   * The runs of queries that one launch does for each strip of keys: {@code count} runs of {@code
   * length} queries, starting with run number {@code first}.
   */
  record Runs(long length, long first, long count) {
    static final Runs WHOLE = new Runs(MAX_LENGTH, 0, 1);
  }

  /**
   * @param atomic whether a work item has one query head, and adds to the gradients with atomics
   * @param querySums where a Hopper kernel sums dQ
   * @param progress the words with which a Hopper kernel orders its adds, if it must
   */
  record Backward(
      Tensor delta,
      Gradients into,
      boolean atomic,
      Runs runs,
      @Nullable Tensor querySums,
      @Nullable Tensor progress) {
    Backward withRuns(Runs others) {
      return new Backward(delta, into, atomic, others, querySums, progress);
    }
  }

  AttentionParams with(boolean adds, Backward other) {
    return new AttentionParams(call, out, lse, adds, other);
  }

  Runs runs() {
    return backward == null ? Runs.WHOLE : backward.runs();
  }

  /** Returns whether every row starts and ends at a multiple of 16 bytes. */
  boolean isAligned(CudaDevice device) {
    return Stream.concat(Stream.of(call.q(), call.k(), call.v(), out), gradients())
        .allMatch(tensor -> tensor.elementCount() == 0 || isAligned(device, tensor));
  }

  static boolean isAligned(CudaDevice device, Tensor tensor) {
    long elements = tensor.size(3);
    for (int axis = 0; axis < 3; axis++) {
      elements |= tensor.size(axis) > 1 ? tensor.stride(axis) : 0;
    }
    return ((elements * tensor.dtype().byteSize()) | device.addressOf(tensor)) % 16 == 0;
  }

  private Stream<Tensor> gradients() {
    return backward == null
        ? Stream.empty()
        : Stream.of(backward.into().dq(), backward.into().dk(), backward.into().dv());
  }

  /** {@code listMemory} holds the {@code lists}. Both are null without a block mask. */
  KernelStruct write(
      CudaDevice device,
      OptionArrays arrays,
      OptionArrays.Documents documents,
      @Nullable TileLists lists,
      @Nullable Tensor listMemory) {
    AttentionOptions options = call.options();
    Tensor q = call.q();
    Tensor k = call.k();
    var struct = new KernelStruct(device, BYTES).rows(q).rows(k).rows(call.v()).rows(out).rows(lse);
    if (backward == null) {
      struct.rows(null).rows(null).rows(null).rows(null);
    } else {
      struct.rows(backward.delta());
      gradients().forEach(struct::rows);
    }
    struct.pointer(documents.boundaries()).pointer(arrays.slopes).pointer(arrays.sinks);
    Tensor blocks = arrays.blocks;
    struct.pointer(blocks);
    for (int axis = 0; axis < 3; axis++) {
      struct.fields.putLong(blocks == null || blocks.size(axis) == 1 ? 0 : blocks.stride(axis));
    }
    struct.pointer(listMemory);
    struct
        .fields
        .putLong(lists == null ? 0 : lists.batchStride())
        .putLong(lists == null ? 0 : lists.headStride());
    struct.fields.putLong(call.firstBatchRow()).putLong(call.firstQuery()).putLong(call.firstKey());
    struct.fields.putLong(options.dropoutSeed());

    Band band = Band.of(call);
    int blockSize = Math.max(1, options.blockSize());
    int near = Math.clamp(band.diagonal(), -MAX_DISTANCE, MAX_DISTANCE);
    struct
        .ints(q.size(0), q.size(2), k.size(2), q.size(1), k.size(1), q.size(3), call.v().size(3))
        .ints(call.firstHead(), call.headsPerKvHead())
        .ints(
            Math.clamp(band.lowest(), -MAX_DISTANCE, MAX_DISTANCE),
            Math.clamp(band.highest(), -MAX_DISTANCE, MAX_DISTANCE))
        .ints(documents.count(), documents.stride(), lists == null ? 0 : lists.wordsPerList())
        .ints(blockSize, call.firstQuery() % blockSize, call.firstKey() % blockSize, near);
    var dropout = new Dropout(options.dropout(), options.dropoutSeed());
    float scale = options.scale((int) q.size(3));
    float capScale = options.softcap() == 0 ? 0 : scale / options.softcap();
    float factor = capScale == 0 ? scale : options.softcap();
    boolean deferred = !options.hasAlibi() && canDefer(factor);
    struct
        .fields
        .putFloat((float) (band.diagonal() - near))
        .putFloat(scale)
        .putFloat(capScale)
        .putFloat(deferred ? 1 : factor)
        .putFloat(deferred ? factor : 1)
        .putInt(dropout.threshold())
        .putFloat(dropout.keptFactor())
        .putInt(f32Results());
    struct
        .ints(runs().length(), runs().first(), runs().count())
        .flags(accumulate, isAligned(device), backward != null && backward.atomic());
    return struct;
  }

  /**
   * Returns whether the softmax can apply this factor to the scores. It finds their maximum before
   * it scales, which needs a positive factor.
   */
  private static boolean canDefer(float factor) {
    return factor > 1e-30f && factor < 1e30f;
  }

  /**
   * Returns whether the options need the code of scores.cuh, which only the general kernels have.
   */
  static boolean changesScores(AttentionOptions options, int dim) {
    return !canDefer(options.scale(dim))
        || options.softcap() != 0
        || options.dropout() != 0
        || options.hasAlibi();
  }

  /** Returns a bit for each of out, dq, dk and dv, from the lowest, which is set if it is f32. */
  private int f32Results() {
    int bits = 0;
    for (Tensor result : Stream.concat(Stream.of(out), gradients()).toList().reversed()) {
      bits = 2 * bits + (result.dtype() == DType.F32 ? 1 : 0);
    }
    return bits;
  }
}
