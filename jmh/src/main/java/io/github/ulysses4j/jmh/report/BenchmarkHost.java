package io.github.ulysses4j.jmh.report;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.memory.Device;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;

/** Describes the processor, the JVM and the CPU kernel that the benchmarks ran on. */
public final class BenchmarkHost {
  private BenchmarkHost() {}

  public static String describe() {
    return "%s, %d processors; %s %s; kernel %s"
        .formatted(
            processor(),
            Runtime.getRuntime().availableProcessors(),
            System.getProperty("java.vm.name"),
            Runtime.version(),
            LocalAttention.on(Device.cpu()).name());
  }

  private static String processor() {
    String architecture = System.getProperty("os.arch", "unknown processor");
    try (Stream<String> lines = Files.lines(Path.of("/proc/cpuinfo"))) {
      return lines
          .filter(line -> line.startsWith("model name"))
          .map(line -> line.substring(line.indexOf(':') + 1).strip())
          .findFirst()
          .orElse(architecture);
    } catch (IOException notLinux) {
      return architecture;
    }
  }
}
