package io.github.ulysses4j.jmh.gpu;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.jmh.support.AttentionTensors;
import io.github.ulysses4j.jmh.support.Float64Check;
import io.github.ulysses4j.memory.Tensor;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;

/** The CUDA attention kernels on one GPU. */
@SuppressWarnings("NullAway.Init") // prepare sets the fields
public class GpuKernelBenchmark extends GpuAttentionState {
  @Param public Pass pass;

  @Param({"16K", "5001"})
  public String seq;

  private TokenLayout layout;
  private AttentionTensors tensors;
  private LocalAttention kernel;
  private AttentionCall call;
  private Tensor delta;

  /** What is timed. A backward pass includes rowsum(dout * out). */
  public enum Pass {
    FORWARD,
    BACKWARD,
    DETERMINISTIC_BACKWARD
  }

  @Override
  void prepare() {
    generate(seq);
    AttentionOptions options =
        pass == Pass.DETERMINISTIC_BACKWARD
            ? work.options().withDeterministicBackward()
            : work.options();
    layout = TokenLayout.contiguous(work.seq(), 1);
    tensors = whole.shard(layout, 0, arena);
    delta = arena.copyOf(tensors.output().lse());
    call = AttentionCall.of(tensors.q(), tensors.k(), tensors.v(), options);
    kernel = LocalAttention.on(device);
    kernel.prepare(work.shape(), layout, options);
    if (pass != Pass.FORWARD) {
      kernel.forward(call, tensors.output());
    }
  }

  @Benchmark
  public void attend() {
    AttentionOutput output = tensors.output();
    if (pass == Pass.FORWARD) {
      kernel.forward(call, output);
    } else {
      output.writeDelta(tensors.dout(), delta);
      kernel.backward(call, tensors.dout(), output.lse(), delta, tensors.gradients(), false);
    }
    device.synchronize();
  }

  @Override
  void check() {
    tensors.unshard(layout, 0, whole);
    if (pass == Pass.FORWARD) {
      Float64Check.checkForward(work, whole);
    } else {
      Float64Check.checkForwardAndBackward(work, whole);
    }
  }
}
