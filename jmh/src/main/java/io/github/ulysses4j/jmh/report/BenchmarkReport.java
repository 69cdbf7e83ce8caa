package io.github.ulysses4j.jmh.report;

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
            cpu.matmul(),
            cpu.decode(),
            parallel.strategies(),
            parallel.overlap(),
            parallel.auto(),
            GpuTable.of(results))
        .map(ResultTable::render)
        .collect(Collectors.joining());
  }
}
