package io.github.ulysses4j.jmh.report;

import io.github.ulysses4j.jmh.support.CausalWorkload;
import java.util.List;

/** The table of native calls and GPU work. */
final class GpuTable {
  private GpuTable() {}

  static ResultTable of(List<Timing> timings) {
    var table = new ResultTable("Native calls and the GPU.", "Benchmark | Setting | us | Rate");
    for (Timing timing : timings) {
      if (timing.name().startsWith("Gpu") || timing.name().startsWith("Downcall")) {
        double micros = timing.seconds() * 1e6;
        table.add(
            timing.name().replace("Benchmark", ""),
            timing.params().isEmpty() ? "-" : String.join(", ", timing.params().values()),
            micros < 1 ? ResultTable.format("%.4f", micros) : ResultTable.number(micros),
            rate(timing));
      }
    }
    return table;
  }

  private static String rate(Timing timing) {
    return switch (timing.name()) {
      case "GpuCopyBenchmark.copy" -> perSecond(timing, timing.size("bytes") / 1e9, "GB/s");
      case "GpuNcclBenchmark.allToAll" ->
          perSecond(timing, timing.size("bytes") / 1e9, "GB/s to each peer");
      case "GpuGemmBenchmark.multiply" ->
          perSecond(timing, 2 * Math.pow(timing.size("size"), 3) / 1e12, "TFLOP/s");
      case "GpuUlyssesBenchmark.step" -> {
        double flops = (1 + CausalWorkload.BACKWARD_COST) * timing.workload().forwardFlops();
        yield perSecond(timing, flops / 1e12, "TFLOP/s");
      }
      default -> "-";
    };
  }

  private static String perSecond(Timing timing, double amount, String unit) {
    return ResultTable.number(amount / timing.seconds()) + " " + unit;
  }
}
