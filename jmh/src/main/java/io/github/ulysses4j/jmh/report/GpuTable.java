package io.github.ulysses4j.jmh.report;

import io.github.ulysses4j.jmh.support.AttentionVariant;
import io.github.ulysses4j.jmh.support.AttentionWorkload;
import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.memory.DType;
import java.util.List;

/** The table of native calls and GPU work. */
final class GpuTable {
  /** A backward pass has five products where a forward pass has two. */
  private static final double BACKWARD_COST = 2.5;

  private GpuTable() {}

  static ResultTable of(List<Timing> timings) {
    var table = new ResultTable("Native calls and the GPU.", "Benchmark", "Setting", "us", "Rate");
    for (Timing timing : timings) {
      if (timing.name().startsWith("Gpu") || timing.name().startsWith("Downcall")) {
        double micros = timing.seconds() * 1e6;
        table.add(
            timing.name().replace("Benchmark", ""),
            timing.params().isEmpty() ? "-" : String.join(", ", timing.params().values()),
            micros < 1 ? BenchmarkReport.format("%.4f", micros) : BenchmarkReport.number(micros),
            rate(timing));
      }
    }
    return table;
  }

  private static String rate(Timing timing) {
    return switch (timing.name()) {
      case "GpuCopyBenchmark.copy" -> perSecond(timing, size(timing, "bytes") / 1e9, "GB/s");
      case "GpuNcclBenchmark.allToAll" ->
          perSecond(timing, size(timing, "bytes") / 1e9, "GB/s to each peer");
      case "GpuGemmBenchmark.multiply" ->
          perSecond(timing, 2 * Math.pow(size(timing, "size"), 3) / 1e12, "TFLOP/s");
      case "GpuKernelBenchmark.attend" ->
          attentionRate(timing, timing.param("pass").equals("FORWARD") ? 1 : BACKWARD_COST);
      case "GpuUlyssesBenchmark.step" -> attentionRate(timing, 1 + BACKWARD_COST);
      default -> "-";
    };
  }

  private static String attentionRate(Timing timing, double forwardPasses) {
    var work =
        new AttentionWorkload(
            DType.valueOf(timing.param("dtype")),
            SizeParam.parse(timing.param("seq")),
            Integer.parseInt(timing.param("heads")),
            Integer.parseInt(timing.param("dim")),
            AttentionVariant.PLAIN);
    return perSecond(timing, forwardPasses * work.forwardFlops() / 1e12, "TFLOP/s");
  }

  private static double size(Timing timing, String key) {
    return (double) SizeParam.parse(timing.param(key));
  }

  private static String perSecond(Timing timing, double amount, String unit) {
    return BenchmarkReport.number(amount / timing.seconds()) + " " + unit;
  }
}
