package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.BackwardInputs;
import io.github.ulysses4j.attention.internal.TensorLeases;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;

/**
 * Checks every argument before one of the library's kernels sees it, so the kernels need no checks.
 */
class CheckedAttention implements LocalAttention {
  private final LocalAttention kernel;
  private final Device device;

  CheckedAttention(LocalAttention kernel, Device device) {
    this.kernel = kernel;
    this.device = device;
  }

  @Override
  public void forward(AttentionCall call, AttentionOutput into) {
    checkAndRun(call, into, call.q().dtype(), kernel::forward);
  }

  /** Runs a forward pass whose output may be f32 or of {@code outType}. */
  final void checkAndRun(
      AttentionCall call,
      AttentionOutput into,
      DType outType,
      BiConsumer<AttentionCall, AttentionOutput> pass) {
    call.check();
    into.checkWritable(outType, call.outShape());
    AliasCheck.checkForward(call.qkv(), call.options(), into);
    try (var leases = new TensorLeases(device)) {
      pass.accept(hold(call, leases), leases.hold(into).asOutput());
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
    checkAndRun(call, new BackwardInputs(dout, lse, delta), into, accumulate, false);
  }

  /** Runs a backward pass. With {@code overDout}, dout is dq itself, and so may overlap it. */
  final void checkAndRun(
      AttentionCall call,
      BackwardInputs upstream,
      Gradients into,
      boolean accumulate,
      boolean overDout) {
    Tensor dout = upstream.dout();
    Tensor lse = upstream.lse();
    Tensor delta = upstream.delta();
    call.check();
    Checks.rows("dout", dout, call.outShape());
    Checks.type("dout", dout, call.q().dtype());
    Checks.statistics("lse", lse, dout);
    Checks.statistics("delta", delta, dout);
    into.checkWritable(call.qkv(), call.options());
    Map<String, Tensor> read =
        overDout
            ? Map.of("lse", lse, "delta", delta)
            : Map.of("dout", dout, "lse", lse, "delta", delta);
    AliasCheck.checkBackward(call.qkv(), call.options(), read, into);
    Checks.require(
        into.dsinks().isEmpty(),
        "A one-rank call does not write dsinks. Get them from AttentionOutput.writeSinkGradient.");
    if (accumulate) {
      for (Tensor gradient : List.of(into.dq(), into.dk(), into.dv())) {
        Checks.type("A gradient to add to", gradient, DType.F32);
      }
    }
    try (var leases = new TensorLeases(device)) {
      kernel.backward(
          hold(call, leases),
          leases.hold(dout),
          leases.hold(lse),
          leases.hold(delta),
          leases.hold(into),
          accumulate);
    }
  }

  private static AttentionCall hold(AttentionCall call, TensorLeases leases) {
    return call.withInputs(leases.hold(call.qkv()), call.options().withTensors(leases::holdOption));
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
  public long[] forwardScratchBlocks(AttentionCall call) {
    return kernel.forwardScratchBlocks(call);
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
