package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.cuda.LoadedKernels.Kernel;
import io.github.ulysses4j.attention.mask.DenseTerm;
import io.github.ulysses4j.attention.mask.MaskTables;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One call's part of the dense mask and of the bias, in device memory. The mask is also packed into
 * a bit for each pair, from which the kernels learn what it hides.
 */
final class DenseArrays {
  private static final int PACK_PARAMS_BYTES = 112;

  /** What is added to the scores: a mask of floats, and the bias. */
  final List<Tensor> terms = new ArrayList<>();

  /** The mask's bits, {@code [batch, heads, queries, words]}, where any size may be 1. */
  final @Nullable Tensor bits;

  DenseArrays(CudaDevice device, AttentionCall call, TensorArena scratch) {
    AttentionOptions options = call.options();
    Tensor mask = null;
    if (AttentionParams.hasPairs(call)) {
      mask = options.mask().map(whole -> onDevice(partOf(whole, call), scratch)).orElse(null);
      if (mask != null && !new DenseTerm(mask).isFlags()) {
        terms.add(mask);
      }
      options.bias().ifPresent(whole -> terms.add(onDevice(partOf(whole, call), scratch)));
    }
    bits = mask == null ? null : pack(device, mask, scratch);
  }

  static boolean hasTerms(AttentionOptions options) {
    return options.bias().isPresent()
        || options.mask().filter(mask -> !new DenseTerm(mask).isFlags()).isPresent();
  }

  /** Returns the size of each allocation that the constructor makes. */
  static LongStream blockBytes(CudaDevice device, AttentionCall call) {
    if (!AttentionParams.hasPairs(call)) {
      return LongStream.empty();
    }
    AttentionOptions options = call.options();
    return LongStream.concat(
        Stream.concat(options.mask().stream(), options.bias().stream())
            .filter(whole -> whole.device() != device)
            .mapToLong(whole -> partOf(whole, call).byteSize()),
        options.mask().stream()
            .mapToLong(
                whole ->
                    LongStream.of(shapeOfBits(partOf(whole, call)))
                        .reduce(Integer.BYTES, Math::multiplyExact)));
  }

  /**
   * Returns the call's part of a tensor of the whole problem. An axis that is broadcast has size 1.
   */
  static Tensor partOf(Tensor whole, AttentionCall call) {
    long[] first = {call.firstBatchRow(), call.firstHead(), call.firstQuery(), call.firstKey()};
    long[] size = {call.q().size(0), call.q().size(2), call.q().size(1), call.k().size(1)};
    Tensor part = whole;
    for (int axis = 0; axis < first.length; axis++) {
      part =
          new DenseTerm(whole).stride(axis) == 0
              ? part.slice(axis, 0, 1)
              : part.slice(axis, first[axis], size[axis]);
    }
    return part;
  }

  private static Tensor onDevice(Tensor part, TensorArena scratch) {
    return part.device() == scratch.device()
        ? part
        : scratch.allocate(part.dtype(), part.shape()).copyFrom(part);
  }

  private static long[] shapeOfBits(Tensor mask) {
    long words = mask.size(3) == 1 ? 1 : MaskTables.wordsOfBits(mask.size(3));
    return new long[] {mask.size(0), mask.size(1), mask.size(2), words};
  }

  private static Tensor pack(CudaDevice device, Tensor mask, TensorArena scratch) {
    Tensor bits = scratch.allocate(DType.F32, shapeOfBits(mask));
    Kernel kernel = TileLists.maskKernel(device, "pack_mask");
    long warps = bits.elementCount() / bits.size(3) * Math.ceilDiv(bits.size(3), Integer.SIZE);
    new KernelStruct(device, PACK_PARAMS_BYTES)
        .term(mask)
        .bits(bits)
        .ints(mask.shape())
        .ints(bits.size(3))
        .launch(kernel, Math.ceilDiv(warps, kernel.shape().queries()));
    return bits;
  }
}
