package io.github.ulysses4j.attention.testing;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;

/** A case's inputs on a device: all of them, or one rank's tokens. */
public record CaseTensors(
    Tensor q, Tensor k, Tensor v, Tensor dout, Tensor dlse, AttentionOptions options) {
  /** Makes inputs with no gradient through the lse, where {@code dlse} is null. */
  public CaseTensors(Tensor q, Tensor k, Tensor v, Tensor dout, AttentionOptions options) {
    this(q, k, v, dout, null, options);
  }

  public static CaseTensors of(CaseInputs inputs, StridePattern strides, TensorArena arena) {
    AttentionCase spec = inputs.spec;
    return new CaseTensors(
        strides.copyOf(arena, spec.dtype, Tensor.wrap(inputs.q, spec.qShape())),
        strides.copyOf(arena, spec.dtype, Tensor.wrap(inputs.k, spec.kShape())),
        strides.copyOf(arena, spec.dtype, Tensor.wrap(inputs.v, spec.vShape())),
        strides.copyOf(arena, spec.dtype, Tensor.wrap(inputs.dout, spec.outShape())),
        spec.masks.dlse
            ? strides.copyOf(arena, F32, Tensor.wrap(inputs.masks.dlse, spec.lseShape()))
            : null,
        inputs.options(arena));
  }

  public CaseTensors shard(TokenLayout layout, int rank, TensorArena arena) {
    return new CaseTensors(
        layout.shard(q, 1, rank, arena),
        layout.keys().shard(k, 1, rank, arena),
        layout.keys().shard(v, 1, rank, arena),
        layout.shard(dout, 1, rank, arena),
        dlse == null ? null : layout.shard(dlse, 2, rank, arena),
        options);
  }

  public AttentionCall call() {
    return AttentionCall.of(q, k, v, options);
  }

  /** Returns an output that is filled with NaN. */
  public AttentionOutput newOutput(DType dtype, StridePattern strides, TensorArena arena) {
    return AttentionOutput.of(
        strides.allocate(arena, dtype, dout.shape()),
        strides.allocate(arena, F32, q.size(0), q.size(2), q.size(1)));
  }

  /** Returns gradients that are filled with NaN, with any for the sinks and the bias. */
  public Gradients newGradients(DType dtype, StridePattern strides, TensorArena arena) {
    var gradients =
        Gradients.of(
            strides.allocate(arena, dtype, q.shape()),
            strides.allocate(arena, dtype, k.shape()),
            strides.allocate(arena, dtype, v.shape()));
    if (options.hasTrainableBias()) {
      long[] shape = options.bias().orElseThrow().shape();
      gradients = gradients.withBiasGradient(strides.allocate(arena, F32, shape));
    }
    return options.sinks().isEmpty()
        ? gradients
        : gradients.withSinkGradient(arena.allocate(F32, q.size(2)).fill(Double.NaN));
  }
}
