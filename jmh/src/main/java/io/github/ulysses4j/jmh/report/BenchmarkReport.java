package io.github.ulysses4j.jmh.report;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.memory.Device;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Sets each timing beside its baseline. If the baseline did not run, the ratio is a dash. */
public final class BenchmarkReport {
  private BenchmarkReport() {}

  /** Returns a Markdown table for each kind of benchmark that ran. */
  public static String render(List<Timing> results) {
    var timings = new Timings(results);
    var cpu = new CpuTables(timings);
    var parallel = new ParallelTables(timings);
    return Stream.of(
            cpu.allocation(),
            parallel.collectives(),
            parallel.mpi(),
            cpu.attention(),
            cpu.masks(),
            cpu.matmul(),
            cpu.decode(),
            parallel.strategies(),
            parallel.overlap(),
            parallel.auto(),
            GpuTable.of(results))
        .map(ResultTable::render)
        .collect(Collectors.joining());
  }

  /** Describes the processor, the JVM and the CPU kernel that the benchmarks ran on. */
  public static String describeHost() {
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
