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

  @Test
  void setsAMaskBesideTheCausalMaskOfItsOwnRun() {
    String name = "MaskBenchmark.besideCausal";
    var params = Map.of("mask", "KEY_MASK");
    String report =
        render(
            new Timing(name, params, 1),
            new Timing(name + ":besideForward", Map.of("mask", "BIAS"), 0.5),
            new Timing(name + ":besideForward", params, 0.009),
            new Timing(name + ":forward", params, 0.01),
            new Timing(name + ":besideBackward", params, 0.016),
            new Timing(name + ":backward", params, 0.02));
    assertThat(report).contains("| key mask | causal | 100 | 90% | 50.0 | 80% |");
  }

  @Test
  void setsMpiFromJavaBesideC() {
    var params = Map.of("mpirun", "mpirun", "processes", "2", "bytes", "256M");
    var java = new Timing("MpiBenchmark.fromJava", params, 0.05);
    var c = new Timing("MpiBenchmark.fromC", params, 0.04);
    assertThat(render(java, c)).contains("| 50.0 | 40.0 | 5.37 | 80% |");
  }

  @Test
  void givesGpuAttentionInTeraflops() {
    // 999 causal tokens have 499,500 visible pairs a head, at 4 * dim FLOPs each.
    var params = Map.of("dtype", "BF16", "seq", "999", "heads", "2", "dim", "64");
    double seconds = 2 * 499_500 * 256 / 1e13;
    assertThat(render(new Timing("GpuUlyssesBenchmark.step", params, seconds)))
        .contains("35.0 TFLOP/s");
  }

  @Test
  void givesTheRatesOfGpuProductsAndCopies() {
    var gemm = new Timing("GpuGemmBenchmark.multiply", Map.of("size", "1000"), 1e-4);
    var copy = new Timing("GpuCopyBenchmark.copy", Map.of("bytes", "1000000"), 1e-4);
    assertThat(render(gemm, copy)).contains("20.0 TFLOP/s", "10.0 GB/s");
  }

  private static String render(Timing... timings) {
    return BenchmarkReport.render(List.of(timings)).replaceAll(" +", " ");
  }
}
