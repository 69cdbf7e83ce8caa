package io.github.ulysses4j.attention.testing;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.util.function.Consumer;

/** The library's kernel, with a hook before each call. */
public record SpiedAttention(
    Device device, Consumer<AttentionCall> onForward, Consumer<AttentionCall> onBackward)
    implements LocalAttention {
  @Override
  public void forward(AttentionCall call, AttentionOutput into) {
    onForward.accept(call);
    LocalAttention.on(device).forward(call, into);
  }

  @Override
  public void backward(
      AttentionCall call,
      Tensor dout,
      Tensor lse,
      Tensor delta,
      Gradients into,
      boolean accumulate) {
    onBackward.accept(call);
    LocalAttention.on(device).backward(call, dout, lse, delta, into, accumulate);
  }
}
