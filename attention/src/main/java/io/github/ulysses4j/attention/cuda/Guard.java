package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F16;
import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;

/**
 * Compares a family of kernels with the CPU's on a small case, before its first use on each kind of
 * GPU. No family has passed on real hardware yet, so none is exempt.
 */
final class Guard {
  /** More than a strip, and ends in a partial tile. */
  private static final int TOKENS = 141;

  private static final List<String> NAMES = List.of("out", "lse", "dq", "dk", "dv");
  private static final Map<Kind, Guard> GUARDS = new ConcurrentHashMap<>();

  private record Kind(int computeCapability, Family family) {}

  private boolean passed;

  private Guard() {}

  static void once(CudaDevice device, Family family, Function<CudaDevice, LocalAttention> kernel) {
    var kind = new Kind(device.gpu().computeCapability(), family);
    Guard guard = GUARDS.computeIfAbsent(kind, _ -> new Guard());
    synchronized (guard) {
      if (!guard.passed) {
        check(device, family, kernel);
        guard.passed = true;
      }
    }
  }

  /** It runs on a device of its own, so that the caller's pool and stream see nothing of it. */
  static void check(CudaDevice device, Family family, Function<CudaDevice, LocalAttention> kernel) {
    AttentionOptions options = AttentionOptions.causal();
    if (family.general()) {
      options = options.withSoftcap(4).withAlibi(0.01f, 0.02f).withDropout(0.1, 1);
    }
    try (var stream = device.context().createStream();
        var gpu = CudaDevice.open(stream);
        var cpu = Device.openCpu(Runnable::run, 1)) {
      AttentionOptions second =
          options.withDeterministicBackward().withDocuments(0, 37, TOKENS).withWindow(70, 0);
      for (AttentionOptions mode : List.of(options, second)) {
        List<float[]> expected = run(LocalAttention.on(cpu), cpu, family, mode);
        List<float[]> found = run(kernel.apply(gpu), gpu, family, mode);
        for (int i = 0; i < NAMES.size(); i++) {
          compare(gpu, family, NAMES.get(i), found.get(i), expected.get(i));
        }
      }
    }
  }

  private static List<float[]> run(
      LocalAttention kernel, Device device, Family family, AttentionOptions options) {
    var random = new Random(1);
    int dim = family.dtype() == F32 ? 40 : family.dim();
    DType resultType = options.isDeterministic() ? family.dtype() : F32; // each has its own store
    try (var arena = TensorArena.on(device)) {
      var inputs = new ArrayList<Tensor>(); // q, k, v and dout
      var results = new ArrayList<Tensor>(); // dq, dk, dv and out
      for (int heads : new int[] {2, 1, 1, 2}) {
        float[] values = new float[TOKENS * heads * dim];
        for (int i = 0; i < values.length; i++) {
          values[i] = random.nextInt(-32, 33) / 16f;
        }
        long[] shape = {1, TOKENS, heads, dim};
        Tensor host = Tensor.wrap(values, shape);
        inputs.add(arena.allocate(family.dtype(), shape).copyFrom(host));
        results.add(arena.allocate(resultType, shape).fill(Double.NaN));
      }
      var call = AttentionCall.of(inputs.get(0), inputs.get(1), inputs.get(2), options);
      Tensor lse = arena.allocate(F32, 1, 2, TOKENS).fill(Double.NaN);
      Tensor delta = arena.copyOf(lse);
      var output = AttentionOutput.of(results.get(3), lse);
      var gradients = Gradients.of(results.get(0), results.get(1), results.get(2));
      kernel.forward(call, output);
      output.delta(inputs.get(3), delta);
      kernel.backward(call, inputs.get(3), lse, delta, gradients, false);
      return List.of(output.out(), lse, gradients.dq(), gradients.dk(), gradients.dv()).stream()
          .map(Tensor::toFloatArray)
          .toList();
    }
  }

  private static void compare(
      CudaDevice gpu, Family family, String name, float[] found, float[] expected) {
    double largest = 0;
    for (float value : expected) {
      largest = Math.max(largest, Math.abs(value));
    }
    // A few roundings of the weights to the inputs' type, which the CPU keeps in f32.
    double allowed =
        largest * (family.dtype() == BF16 ? 0x1p-6 : family.dtype() == F16 ? 0x1p-9 : 0x1p-15);
    for (int i = 0; i < found.length; i++) {
      if (!(Math.abs(found[i] - expected[i]) <= allowed)) {
        throw new IllegalStateException(
            ("The CUDA kernels %s are wrong on %s: element %d of %s is %s, where the CPU gives %s."
                    + " Use the CPU, and report this with the results of the GPU check.")
                .formatted(family, gpu.gpu().name(), i, name, found[i], expected[i]));
      }
    }
  }
}
