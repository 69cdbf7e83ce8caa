package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.internal.Dropout;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Writes the struct {@code Params} of params.cuh. Change the two together.
 *
 * @param inputs the call's tensors, or their {@link HoleFreeCopies}
 * @param out the output, or its gradient in a backward pass
 * @param accumulate whether the forward pass merges into its results, or the backward pass adds
 */
record AttentionParams(
    AttentionCall call,
    Qkv inputs,
    Tensor out,
    Tensor lse,
    boolean accumulate,
    @Nullable Backward backward) {
  /**
   * The most queries or keys of a call, so that an index plus {@link #MAX_DISTANCE} fits an int.
   */
  static final int MAX_LENGTH = 1 << 29;

  private static final int MAX_DISTANCE = 1 << 30;
  private static final int BYTES = 728;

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

    Backward withDelta(Tensor other) {
      return new Backward(other, into, atomic, runs, querySums, progress);
    }
  }

  AttentionParams(
      AttentionCall call, Tensor out, Tensor lse, boolean accumulate, @Nullable Backward backward) {
    this(call, new Qkv(call.q(), call.k(), call.v()), out, lse, accumulate, backward);
  }

  AttentionParams with(boolean adds, Backward other) {
    return new AttentionParams(call, inputs, out, lse, adds, other);
  }

  AttentionParams withInputs(Qkv others, Tensor otherOut) {
    return new AttentionParams(call, others, otherOut, lse, accumulate, backward);
  }

  static boolean hasPairs(AttentionCall call) {
    return call.q().elementCount() > 0 && call.k().elementCount() > 0;
  }

  Runs runs() {
    return backward == null ? Runs.WHOLE : backward.runs();
  }

  /** Returns whether every row starts and ends at a multiple of 16 bytes. */
  boolean isAligned(CudaDevice device) {
    return Stream.concat(Stream.of(inputs.q(), inputs.k(), inputs.v(), out), gradients())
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

  /** {@code listMemory} holds the {@code lists}. Both are null if the launch has none. */
  KernelStruct write(
      CudaDevice device,
      OptionArrays arrays,
      OptionArrays.Segments segments,
      DenseArrays dense,
      @Nullable TileLists lists,
      @Nullable Tensor listMemory) {
    AttentionOptions options = call.options();
    Tensor q = inputs.q();
    Tensor k = inputs.k();
    var struct =
        new KernelStruct(device, BYTES).rows(q).rows(k).rows(inputs.v()).rows(out).rows(lse);
    if (backward == null) {
      struct.rows(null).rows(null).rows(null).rows(null);
    } else {
      struct.rows(backward.delta());
      gradients().forEach(struct::rows);
    }
    writeMasks(struct, arrays, segments, dense);
    struct.pointer(arrays.slopes).pointer(arrays.sinks).pointer(listMemory);
    struct
        .fields
        .putLong(lists == null ? 0 : lists.batchStride())
        .putLong(lists == null ? 0 : lists.headStride());
    struct.fields.putLong(call.firstBatchRow()).putLong(call.firstQuery()).putLong(call.firstKey());
    struct.fields.putLong(options.dropoutSeed());

    Band band = Band.narrowestOf(call);
    int near = Math.clamp(band.diagonal(), -MAX_DISTANCE, MAX_DISTANCE);
    struct
        .ints(q.size(0), q.size(2), k.size(2), q.size(1), k.size(1), q.size(3), call.v().size(3))
        .ints(call.firstHead(), call.headsPerKvHead(), call.firstHead() % call.headsPerKvHead())
        .ints(
            Math.clamp(band.lowest(), -MAX_DISTANCE, MAX_DISTANCE),
            Math.clamp(band.highest(), -MAX_DISTANCE, MAX_DISTANCE))
        .ints(lists == null ? 0 : lists.wordsPerList(), near);
    var dropout = new Dropout(options.dropout(), options.dropoutSeed());
    float scale = options.scale((int) q.size(3));
    float capScale = options.softcap() == 0 ? 0 : scale / options.softcap();
    float factor = capScale == 0 ? scale : options.softcap();
    boolean deferred = !options.hasAlibi() && dense.terms.isEmpty() && canDefer(factor);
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
        .flags(accumulate, isAligned(device), backward != null && backward.atomic())
        .flags(lists != null && lists.holdRuns());
    return struct;
  }

  /** Writes the {@code Masks} of mask_params.cuh. */
  private void writeMasks(
      KernelStruct struct, OptionArrays arrays, OptionArrays.Segments segments, DenseArrays dense) {
    OptionArrays.Ranges ranges = arrays.ranges;
    struct.pointer(segments.table()).ints(segments.count(), segments.stride());
    struct.pointer(ranges.edges()).pointer(ranges.starts()).ints(ranges.count(), ranges.stride());
    struct.bits(arrays.realKeys).bits(dense.bits);
    Tensor blocks = arrays.blocks;
    struct.pointer(blocks);
    for (int axis = 0; axis < 3; axis++) {
      struct.fields.putLong(blocks == null || blocks.size(axis) == 1 ? 0 : blocks.stride(axis));
    }
    int blockSize = Math.max(1, call.options().blockSize());
    struct.ints(blockSize, call.firstQuery() % blockSize, call.firstKey() % blockSize);
    struct.ints(dense.terms.size());
    for (int i = 0; i < 2; i++) {
      struct.term(i < dense.terms.size() ? dense.terms.get(i) : null);
    }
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
        || options.hasAlibi()
        || DenseArrays.hasTerms(options);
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
