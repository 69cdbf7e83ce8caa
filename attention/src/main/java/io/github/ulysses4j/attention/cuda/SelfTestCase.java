package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F16;
import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.cuda.HopperFamily.Kind;
import io.github.ulysses4j.attention.internal.HopperDims;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.function.Function;

/** Compares a family of kernels with the CPU's on a small case. */
final class SelfTestCase {
  private static final List<String> NAMES = List.of("out", "lse", "dq", "dk", "dv");

  private SelfTestCase() {}

  static final class WrongResult extends RuntimeException {
    private static final long serialVersionUID = 1;

    WrongResult(String message) {
      super(message);
    }
  }

  /**
   * Runs the case on a new {@link CudaDevice}, which leaves the caller's memory pool and stream
   * untouched.
   *
   * @throws WrongResult if a result differs from the CPU's
   */
  static void check(
      CudaContext context, KernelFamily family, Function<CudaDevice, LocalAttention> kernel) {
    boolean unmasked = family instanceof HopperFamily hopper && hopper.kind() == Kind.UNMASKED;
    AttentionOptions options = unmasked ? AttentionOptions.full() : AttentionOptions.causal();
    if (family.general()) {
      options = options.withSoftcap(4).withAlibi(0.01f, 0.02f).withDropout(0.1, 1);
    }
    AttentionOptions second = options.withDeterministicBackward();
    if (!unmasked) {
      second = second.withDocuments(0, 37, tokens(family)).withWindow(70, 0);
    }
    try (var stream = context.createStream();
        var gpu = CudaDevice.open(stream);
        var cpu = Device.openCpu(Runnable::run, 1)) {
      for (AttentionOptions mode : List.of(options, second)) {
        // Kernels store f32 and 16-bit results with different code, so each mode tests one.
        DType resultType = mode.equals(options) ? F32 : family.dtype();
        int kvHeads = mode.equals(options) ? 1 : 2;
        List<float[]> expected =
            run(LocalAttention.on(cpu), cpu, family, mode, resultType, kvHeads);
        List<float[]> found = run(kernel.apply(gpu), gpu, family, mode, resultType, kvHeads);
        for (int i = 0; i < found.size(); i++) {
          compare(gpu, family, NAMES.get(i), found.get(i), expected.get(i));
        }
      }
    }
  }

  /** Returns a length that needs more than one strip, and ends in a partial tile. */
  private static int tokens(KernelFamily family) {
    if (HopperDims.areWide(family.dim(), family.valueDim())) {
      return 77;
    }
    return family instanceof HopperFamily ? 269 : 141;
  }

  private static List<float[]> run(
      LocalAttention kernel,
      Device device,
      KernelFamily family,
      AttentionOptions options,
      DType resultType,
      int kvHeads) {
    int tokens = tokens(family);
    var random = new Random(1);
    try (var arena = TensorArena.on(device)) {
      var inputs = new ArrayList<Tensor>(); // q, k, v and dout
      var results = new ArrayList<Tensor>(); // dq, dk, dv and out
      for (int heads : new int[] {2, kvHeads, kvHeads, 2}) {
        int dim = inputs.size() < 2 ? family.dim() : family.valueDim();
        float[] values = new float[tokens * heads * dim];
        for (int i = 0; i < values.length; i++) {
          values[i] = random.nextInt(-32, 33) / 16f;
        }
        long[] shape = {1, tokens, heads, dim};
        Tensor host = Tensor.wrap(values, shape);
        inputs.add(arena.allocate(family.dtype(), shape).copyFrom(host));
        results.add(arena.allocate(resultType, shape).fill(Double.NaN));
      }
      if (family instanceof HopperWideFamily && kvHeads == 2) {
        // That kernel has a path of its own for a V that is a view of K.
        inputs.set(2, inputs.get(1).slice(3, 0, family.valueDim()));
      }
      var call = AttentionCall.of(inputs.get(0), inputs.get(1), inputs.get(2), options);
      Tensor lse = arena.allocate(F32, 1, 2, tokens).fill(Double.NaN);
      Tensor delta = arena.copyOf(lse);
      var output = AttentionOutput.of(results.get(3), lse);
      var gradients = Gradients.of(results.get(0), results.get(1), results.get(2));
      kernel.forward(call, output);
      if (!family.has(KernelFamily.Pass.BACKWARD)) {
        return List.of(output.out().toFloatArray(), lse.toFloatArray());
      }
      output.writeDelta(inputs.get(3), delta);
      kernel.backward(call, inputs.get(3), lse, delta, gradients, false);
      return List.of(output.out(), lse, gradients.dq(), gradients.dk(), gradients.dv()).stream()
          .map(Tensor::toFloatArray)
          .toList();
    }
  }

  private static void compare(
      CudaDevice gpu, KernelFamily family, String name, float[] found, float[] expected) {
    double largest = 0;
    for (float value : expected) {
      largest = Math.max(largest, Math.abs(value));
    }
    // Allows for a few roundings of the weights to the inputs' type. The CPU keeps them in f32.
    double allowed =
        largest * (family.dtype() == BF16 ? 0x1p-6 : family.dtype() == F16 ? 0x1p-9 : 0x1p-15);
    for (int i = 0; i < found.length; i++) {
      if (!(Math.abs(found[i] - expected[i]) <= allowed)) {
        throw new WrongResult(
            "The CUDA kernels %s are wrong on %s: element %d of %s is %s, where the CPU gives %s."
                .formatted(family, gpu.gpu().name(), i, name, found[i], expected[i]));
      }
    }
  }
}
