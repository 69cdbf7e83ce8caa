package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;

/** The library's kernel, for a test to plant a fault in. */
public class AlteredKernel implements LocalAttention {
  private final LocalAttention real;

  public AlteredKernel(Device device) {
    real = LocalAttention.on(device);
  }

  /** Returns a kernel that multiplies one of its results by a factor. */
  public static LocalAttention scaling(Device device, String result, float factor) {
    return new AlteredKernel(device) {
      @Override
      public void alter(String name, Tensor tensor) {
        if (name.equals(result)) {
          float[] values = tensor.toFloatArray();
          for (int i = 0; i < values.length; i++) {
            values[i] *= factor;
          }
          tensor.copyFrom(Tensor.wrap(values, tensor.shape()));
        }
      }
    };
  }

  /** Is called with each result after the real kernel has computed it. */
  public void alter(String name, Tensor tensor) {}

  @Override
  public void forward(AttentionCall call, AttentionOutput into) {
    real.forward(call, into);
    alter("out", into.out());
    alter("lse", into.lse());
  }

  @Override
  public void backward(
      AttentionCall call, Tensor dout, Tensor lse, Tensor delta, Gradients into, boolean add) {
    real.backward(call, dout, lse, delta, into, add);
    alter("dq", into.dq());
    alter("dk", into.dk());
    alter("dv", into.dv());
  }
}
