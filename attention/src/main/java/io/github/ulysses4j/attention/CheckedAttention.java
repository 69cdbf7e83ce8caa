package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.Checks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.util.List;
import java.util.Map;

/** Checks every argument before one of the library's kernels sees it, so they can trust theirs. */
record CheckedAttention(LocalAttention kernel, Device device) implements LocalAttention {
  @Override
  public void forward(AttentionCall call, AttentionOutput into) {
    call.check();
    into.checkWritable(call.q().dtype(), call.outShape());
    Aliases.checkForward(call.qkv(), call.options(), into);
    try (var held = new Held(device)) {
      kernel.forward(held.hold(call), held.hold(into));
    }
  }

  @Override
  public void backward(
      AttentionCall call,
      Tensor dout,
      Tensor lse,
      Tensor delta,
      Gradients into,
      boolean accumulate) {
    call.check();
    Checks.rows("dout", dout, call.outShape());
    Checks.type("dout", dout, call.q().dtype());
    Checks.statistics("lse", lse, dout);
    Checks.statistics("delta", delta, dout);
    into.checkWritable(call.qkv());
    Aliases.checkBackward(
        call.qkv(), call.options(), Map.of("dout", dout, "lse", lse, "delta", delta), into);
    Checks.require(
        into.dsinks().isEmpty(),
        "A one-rank call does not write dsinks. Get them from AttentionOutput.writeSinkGradient.");
    if (accumulate) {
      for (Tensor gradient : List.of(into.dq(), into.dk(), into.dv())) {
        Checks.type("A gradient to add to", gradient, DType.F32);
      }
    }
    try (var held = new Held(device)) {
      kernel.backward(
          held.hold(call),
          held.hold(dout),
          held.hold(lse),
          held.hold(delta),
          held.hold(into),
          accumulate);
    }
  }

  @Override
  public void prepare(AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    kernel.prepare(shape, layout, options);
  }

  @Override
  public long[] scratchBlocks(AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    return kernel.scratchBlocks(shape, layout, options);
  }

  @Override
  public long[] backwardScratchBlocks(AttentionCall call, Gradients into) {
    return kernel.backwardScratchBlocks(call, into);
  }

  @Override
  public String name() {
    return kernel.name();
  }
}
