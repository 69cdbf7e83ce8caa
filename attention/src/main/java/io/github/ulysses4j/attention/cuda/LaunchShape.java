package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.memory.internal.ShippedKernels;
import java.util.Map;
import java.util.Properties;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;

/**
 * A kernel's tile shape and block size, as its compiler saw them. See launch_shape.cuh.
 *
 * @param values each value by its name. The build leaves out those that are 0
 */
record LaunchShape(Map<String, Integer> values) {
  private static final Map<String, Map<String, LaunchShape>> BY_FATBIN = new ConcurrentHashMap<>();

  /** Returns the shape of each kernel in a fatbin, by the kernel's name. */
  static Map<String, LaunchShape> allIn(String fatbin) {
    return BY_FATBIN.computeIfAbsent(fatbin, LaunchShape::read);
  }

  /** Returns the queries (or rows) that a block, or a cluster of blocks, works on at a time. */
  int queries() {
    return value("queries");
  }

  /** Returns the keys that a block works on at a time. */
  int keys() {
    return value("keys");
  }

  int threads() {
    return value("threads");
  }

  /** Returns the most dynamic shared memory that a launch asks for. */
  int sharedBytes() {
    return value("shared");
  }

  int value(String name) {
    return values.getOrDefault(name, 0);
  }

  private static Map<String, LaunchShape> read(String fatbin) {
    Properties file = ShippedKernels.properties(fatbin + ".properties");
    var shapes = new TreeMap<String, LaunchShape>();
    for (String key : file.stringPropertyNames()) {
      int dot = key.indexOf('.');
      shapes
          .computeIfAbsent(key.substring(0, dot), _ -> new LaunchShape(new TreeMap<>()))
          .values()
          .put(key.substring(dot + 1), Integer.parseInt(file.getProperty(key)));
    }
    return shapes;
  }
}
