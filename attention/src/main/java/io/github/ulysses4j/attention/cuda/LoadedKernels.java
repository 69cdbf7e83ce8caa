package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.bindings.cuda.CudaFunction;
import io.github.ulysses4j.bindings.cuda.CudaModule;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.internal.ShippedKernels;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.WeakHashMap;

/**
 * The kernels that a device has loaded. All of a file's are resolved at once, since that can wait
 * for the GPU. The device owns the modules, and shares none: the Hopper kernels keep a counter in
 * theirs, which only the order of one stream makes safe.
 */
final class LoadedKernels {
  private static final Map<CudaDevice, LoadedKernels> OF_DEVICE =
      Collections.synchronizedMap(new WeakHashMap<>());

  private final Map<String, CudaFunction> functions = new HashMap<>();

  private LoadedKernels() {}

  static LoadedKernels of(CudaDevice device) {
    return OF_DEVICE.computeIfAbsent(device, _ -> new LoadedKernels());
  }

  synchronized CudaFunction kernel(CudaDevice device, KernelFamily family, Pass pass) {
    if (!functions.containsKey(family.kernel(pass))) {
      CudaModule module = load(device, family.toString());
      for (Pass each : family.passes()) {
        CudaFunction function = module.function(family.kernel(each));
        function.allowDynamicSharedMemory(family.block(each).sharedBytes());
        functions.put(function.name(), function);
      }
    }
    return Objects.requireNonNull(functions.get(family.kernel(pass)));
  }

  synchronized CudaFunction rowKernel(CudaDevice device, String name) {
    if (!functions.containsKey(name)) {
      CudaModule module = load(device, "rows");
      for (String each :
          List.of(
              "merge_rows", "delta_rows", "sink_gradient", "quantize_rows", "dequantize_rows")) {
        functions.put(each, module.function(each));
      }
    }
    return Objects.requireNonNull(functions.get(name));
  }

  synchronized CudaFunction decodeKernel(CudaDevice device, String name) {
    if (!functions.containsKey(name)) {
      CudaModule module = load(device, "decode");
      CudaFunction splits = module.function(CudaDecoder.SPLITS);
      splits.allowDynamicSharedMemory(CudaDecoder.MOST_SHARED_BYTES);
      functions.put(CudaDecoder.MERGE, module.function(CudaDecoder.MERGE));
      functions.put(CudaDecoder.SPLITS, splits);
    }
    return Objects.requireNonNull(functions.get(name));
  }

  private static CudaModule load(CudaDevice device, String file) {
    return ShippedKernels.load("attention_" + file, device.gpu(), device::load);
  }
}
