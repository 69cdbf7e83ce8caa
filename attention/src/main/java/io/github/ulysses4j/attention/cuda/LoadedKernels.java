package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.bindings.cuda.CudaFunction;
import io.github.ulysses4j.bindings.cuda.CudaModule;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.internal.ShippedKernels;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.WeakHashMap;

/**
 * The kernels that each device has loaded. The device owns the modules. Devices never share one,
 * because a Hopper module holds counters that only one stream may use.
 */
final class LoadedKernels {
  private static final Map<CudaDevice, Map<String, Kernel>> BY_DEVICE =
      Collections.synchronizedMap(new WeakHashMap<>());

  record Kernel(CudaFunction function, LaunchShape shape) {}

  private LoadedKernels() {}

  /**
   * Returns a kernel, and loads its fatbin if necessary. Resolving a kernel can wait for the GPU,
   * so all the kernels of a fatbin are resolved on the first request.
   */
  static Kernel get(CudaDevice device, String fatbin, String name) {
    Map<String, Kernel> loaded = BY_DEVICE.computeIfAbsent(device, _ -> new HashMap<>());
    synchronized (loaded) {
      if (!loaded.containsKey(name)) {
        CudaModule module = ShippedKernels.load(fatbin, device.gpu(), device::load);
        for (Map.Entry<String, LaunchShape> each : LaunchShape.allIn(fatbin).entrySet()) {
          CudaFunction function = module.function(each.getKey());
          function.allowDynamicSharedMemory(each.getValue().sharedBytes());
          loaded.put(each.getKey(), new Kernel(function, each.getValue()));
        }
      }
      return Objects.requireNonNull(loaded.get(name), name);
    }
  }
}
