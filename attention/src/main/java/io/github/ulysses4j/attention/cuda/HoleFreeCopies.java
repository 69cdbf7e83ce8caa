package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.cuda.AttentionParams.Backward;
import io.github.ulysses4j.attention.cuda.LoadedKernels.Kernel;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.mask.MaskTables;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * Copies the inputs that have holes, and zeroes those rows. A hole is padding between real tokens.
 * It may hold NaN, which would survive multiplication by a weight of 0. One pass over the inputs
 * costs less than checking every tile, and only calls with holes pay for it.
 */
record HoleFreeCopies(CudaDevice device, OptionArrays arrays, TensorArena scratch) {
  private static final int PARAMS_BYTES = 88;

  /** Returns the size of each copy that {@link #of} makes. */
  static LongStream blockBytes(AttentionCall call, boolean backward) {
    var sizes = LongStream.builder();
    var tables = new MaskTables(call);
    if (AttentionParams.hasPairs(call) && tables.hasHoles(true)) {
      sizes.add(call.v().byteSize()).add(backward ? call.k().byteSize() : 0);
    }
    if (AttentionParams.hasPairs(call) && backward && tables.hasHoles(false)) {
      Tensor q = call.q();
      long rows = q.elementCount() / q.size(3);
      sizes.add(q.byteSize()).add(rows * call.v().size(3) * q.dtype().byteSize());
      sizes.add(rows * Float.BYTES);
    }
    return sizes.build();
  }

  /** In the forward pass only V needs a copy, because masking replaces the scores of the holes. */
  AttentionParams of(AttentionParams params) {
    Qkv given = params.inputs();
    Backward backward = params.backward();
    Tensor keys = arrays.realKeys;
    Tensor v = copy(given.v(), keys);
    if (backward == null) {
      return params.withInputs(new Qkv(given.q(), given.k(), v), params.out());
    }
    Tensor queries = arrays.uploadRealQueries();
    var inputs = new Qkv(copy(given.q(), queries), copy(given.k(), keys), v);
    return params
        .withInputs(inputs, copy(params.out(), queries))
        .with(params.accumulate(), backward.withDelta(copy(backward.delta(), queries)));
  }

  /** The tensor is {@code [batch, tokens, heads, dim]}, or {@code [batch, heads, tokens]}. */
  private Tensor copy(Tensor tensor, @Nullable Tensor realTokens) {
    if (realTokens == null) {
      return tensor;
    }
    Tensor copy = scratch.allocate(tensor.dtype(), tensor.shape()).copyFrom(tensor);
    Tensor rows = copy.axes() == 3 ? copy.transpose(1, 2).unsqueeze(3) : copy;
    Kernel kernel = TileLists.maskKernel(device, "clear_holes");
    new KernelStruct(device, PARAMS_BYTES)
        .rows(rows)
        .bits(realTokens)
        .ints(rows.size(0), rows.size(1), rows.size(2), rows.size(3) * rows.dtype().byteSize() / 2)
        .launch(kernel, Math.ceilDiv(rows.size(0) * rows.size(1), kernel.shape().queries()));
    return copy;
  }
}
