package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.memory.internal.ShippedKernels;
import java.util.Map;
import java.util.Properties;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;

/**
 * A kernel's tile shape and block size, as its compiler saw them. See launch_shape.cuh.
 *
 * @param queries the queries (or rows) that a block works on at a time
 * @param keys the keys that a block works on at a time
 * @param sharedBytes the most dynamic shared memory that a launch asks for
 */
record LaunchShape(int queries, int keys, int threads, int sharedBytes) {
  private static final Map<String, Map<String, LaunchShape>> BY_FATBIN = new ConcurrentHashMap<>();

  /** Returns the shape of each kernel in a fatbin, by the kernel's name. */
  static Map<String, LaunchShape> allIn(String fatbin) {
    return BY_FATBIN.computeIfAbsent(fatbin, LaunchShape::read);
  }

  private static Map<String, LaunchShape> read(String fatbin) {
    Properties file = ShippedKernels.properties(fatbin + ".properties");
    var shapes = new TreeMap<String, LaunchShape>();
    for (String key : file.stringPropertyNames()) {
      shapes.computeIfAbsent(
          key.substring(0, key.indexOf('.')),
          kernel ->
              new LaunchShape(
                  Integer.parseInt(file.getProperty(kernel + ".queries", "0")),
                  Integer.parseInt(file.getProperty(kernel + ".keys", "0")),
                  Integer.parseInt(file.getProperty(kernel + ".threads")),
                  Integer.parseInt(file.getProperty(kernel + ".shared", "0"))));
    }
    return shapes;
  }
}
