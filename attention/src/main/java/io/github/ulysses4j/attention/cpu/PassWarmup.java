package io.github.ulysses4j.attention.cpu;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.EnumSet;
import java.util.Set;
import java.util.SplittableRandom;

/**
 * Runs small passes on one thread, so that the JIT has a core to itself while it compiles the code
 * around the kernels. Otherwise that second of compiling competes with the first real passes.
 */
final class PassWarmup {
  /** A smaller job ends sooner than the warm-up would. */
  static final double WORTHWHILE_FLOPS = 5e10;

  private static final int TOKENS = 650; // not a multiple of a panel, so partial panels run too
  private static final int PASSES = 100;
  private static final int DIM = 64;
  private static final Set<DType> DONE = EnumSet.noneOf(DType.class);

  private PassWarmup() {}

  static synchronized void once(DType dtype) {
    if (!DONE.add(dtype)) {
      return;
    }
    try (var device = Device.openCpu(Runnable::run, 1);
        var arena = TensorArena.on(device)) {
      var random = new SplittableRandom(0);
      float[] values = new float[TOKENS * DIM];
      for (int i = 0; i < values.length; i++) {
        values[i] = random.nextFloat(-1, 1);
      }
      long[] rows = {1, TOKENS, 1, DIM};
      Tensor x = arena.allocate(dtype, rows).copyFrom(Tensor.wrap(values, rows));
      Tensor delta = arena.allocate(DType.F32, 1, 1, TOKENS);
      var output = AttentionOutput.of(arena.copyOf(x), arena.copyOf(delta));
      var gradients = Gradients.of(arena.copyOf(x), arena.copyOf(x), arena.copyOf(x));
      var call = AttentionCall.of(x, x, x, AttentionOptions.causal());
      var kernel = new CpuKernel(device, _ -> {});
      for (int pass = 0; pass < PASSES; pass++) {
        kernel.forward(call, output);
        output.writeDelta(x, delta);
        kernel.backward(call, x, output.lse(), delta, gradients, false);
      }
    }
  }
}
