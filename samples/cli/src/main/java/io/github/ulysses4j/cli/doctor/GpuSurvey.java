package io.github.ulysses4j.cli.doctor;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.LoadedLibrary;
import io.github.ulysses4j.bindings.NativeCallException;
import io.github.ulysses4j.bindings.cublas.Cublas;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.cli.console.JsonOutput;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryLimitException;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** The NVIDIA libraries and GPUs that {@code doctor} finds. NCCL is only asked for its version. */
final class GpuSurvey {
  private final List<LoadedLibrary> libraries = new ArrayList<>();
  private final List<Gpu> gpus = new ArrayList<>();
  private final List<MissingComponent> missing = new ArrayList<>();
  private boolean kernelsRun;

  GpuSurvey() {
    attempt("CUDA", () -> libraries.add(Cuda.library()) && gpus.addAll(Cuda.devices()));
    if (gpus.isEmpty()) {
      return; // without a GPU, cuBLAS and NCCL are of no use, and they are large
    }
    attempt("cuBLAS", () -> libraries.add(Cublas.library()));
    attempt("NCCL", () -> libraries.add(Nccl.library()));
    kernelsRun = attempt("CUDA kernels", this::tryKernels);
  }

  List<MissingComponent> missing() {
    return missing;
  }

  List<String> lines() {
    var lines = new ArrayList<String>();
    for (LoadedLibrary library : libraries) {
      lines.add(Text.row("Library", library.toString()));
    }
    for (Gpu gpu : gpus) {
      String memory = Text.bytes((double) gpu.totalMemory());
      lines.add(
          Text.row(
              "GPU " + gpu.ordinal(),
              "%s, sm_%s, %s".formatted(gpu.name(), gpu.computeCapability(), memory)));
    }
    if (kernelsRun) {
      lines.add(Text.row("CUDA kernels", "run on GPU 0"));
    }
    return lines;
  }

  Map<String, @Nullable Object> json() {
    var json = JsonOutput.object();
    json.put("libraries", libraries.stream().map(GpuSurvey::describe).toList());
    json.put("gpus", gpus.stream().map(GpuSurvey::describe).toList());
    json.put("cudaKernels", kernelsRun);
    return json;
  }

  private static Map<String, @Nullable Object> describe(LoadedLibrary library) {
    var json = JsonOutput.object();
    json.put("name", library.name());
    json.put("version", library.version());
    json.put("path", String.valueOf(library.path()));
    return json;
  }

  private static Map<String, @Nullable Object> describe(Gpu gpu) {
    var json = JsonOutput.object();
    json.put("name", gpu.name());
    json.put("computeCapability", gpu.computeCapability());
    json.put("totalBytes", gpu.totalMemory());
    return json;
  }

  private boolean attempt(String what, Supplier<Boolean> step) {
    try {
      return step.get();
    } catch (LibraryUnavailableException
        | NativeCallException
        | MemoryLimitException
        | UnsupportedOperationException e) {
      missing.add(new MissingComponent(what, String.valueOf(e.getMessage())));
      return false;
    }
  }

  private boolean tryKernels() {
    try (var device = CudaDevice.open(0);
        var arena = TensorArena.on(device)) {
      Tensor twos = arena.allocate(DType.BF16, 2).fill(2);
      float[] sums = arena.allocate(DType.F32, 2).fill(1).add(twos).toFloatArray();
      if (!Arrays.equals(sums, new float[] {3, 3})) {
        missing.add(new MissingComponent("CUDA kernels", "1 + 2 gave " + sums[0] + " on GPU 0."));
        return false;
      }
      return true;
    }
  }
}
