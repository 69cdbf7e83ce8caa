package io.github.ulysses4j.attention.testing;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.memory.Device;
import java.util.Map;
import java.util.Properties;

/**
 * Creates the library's CUDA kernel with given settings. The kernel reads its system properties
 * once, when it is created, so they are restored at once.
 */
public final class ConfiguredCudaKernel {
  private ConfiguredCudaKernel() {}

  public static LocalAttention ampere(Device device) {
    return with(device, Map.of("kernels", "ampere"));
  }

  public static LocalAttention hopper(Device device) {
    return with(device, Map.of("kernels", "hopper"));
  }

  /** Each key is a property's name without the prefix {@code ulysses4j.cuda.}. */
  public static synchronized LocalAttention with(Device device, Map<String, String> settings) {
    var before = (Properties) System.getProperties().clone();
    try {
      settings.forEach((name, value) -> System.setProperty("ulysses4j.cuda." + name, value));
      return LocalAttention.on(device);
    } finally {
      for (String name : settings.keySet()) {
        String property = "ulysses4j.cuda." + name;
        System.getProperties().compute(property, (_, _) -> before.get(property));
      }
    }
  }
}
