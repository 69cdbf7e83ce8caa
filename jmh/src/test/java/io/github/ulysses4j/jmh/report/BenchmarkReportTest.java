package io.github.ulysses4j.jmh.report;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;

class BenchmarkReportTest {
  private static final Map<String, String> LARGE =
      Map.of("collective", "ALL_TO_ALL", "bytes", "64M");

  @Test
  void setsACollectiveBesideTheCopyOfItsOwnSize() {
    String report =
        render(
            new Timing("CollectiveBenchmark.collective", LARGE, 0.1),
            new Timing(
                "CollectiveBenchmark.copy",
                Map.of("collective", "ALL_TO_ALL", "bytes", "16K"),
                1e-5),
            new Timing("CollectiveBenchmark.copy", LARGE, 0.05));
    assertThat(report).contains("| all to all, 64M | 100000 | 50000 | 2.68 | 5.37 | 50% |");
  }

  @Test
  void leavesOutTheRatioWithoutABaseline() {
    assertThat(render(new Timing("CollectiveBenchmark.collective", LARGE, 0.1)))
        .contains("| 2.68 | - | - |")
        .doesNotContain("Allocation");
  }

  @Test
  void countsABackwardPassAsTwoAndAHalfForwardPasses() {
    var params = Map.of("pass", "BACKWARD", "dtype", "F32", "seq", "4K", "heads", "8", "dim", "64");
    String report =
        render(
            new Timing("KernelBenchmark.plain", params, 0.5),
            new Timing("KernelBenchmark.peak", Map.of("items", "1024"), 0.1));
    assertThat(report).contains("| backward | 500 | 85.9 | 67% |");
  }

  private static String render(Timing... timings) {
    return new BenchmarkReport(List.of(timings)).render().replaceAll(" +", " ");
  }
}
