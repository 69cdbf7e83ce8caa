package io.github.ulysses4j.jmh.report;

import io.github.ulysses4j.jmh.cpu.DecodeBenchmark;
import io.github.ulysses4j.jmh.cpu.FmaPeak;
import io.github.ulysses4j.jmh.cpu.MatmulBenchmark;
import io.github.ulysses4j.jmh.parallel.AutoBenchmark;
import io.github.ulysses4j.jmh.parallel.CollectiveCase;
import io.github.ulysses4j.jmh.parallel.MpiBenchmark;
import io.github.ulysses4j.jmh.support.AttentionVariant;
import io.github.ulysses4j.jmh.support.AttentionWorkload;
import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.memory.DType;
import java.util.List;
import java.util.Locale;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Sets each timing beside its baseline. One whose baseline was not run gets a dash for a ratio. */
public final class BenchmarkReport {
  private final List<Timing> timings;

  public BenchmarkReport(List<Timing> timings) {
    this.timings = timings;
  }

  public String render() {
    return Stream.of(
            allocation(),
            collectives(),
            MpiBenchmark.table(timings),
            kernel(),
            matmul(),
            DecodeBenchmark.table(timings),
            strategies(),
            overlap(),
            AutoBenchmark.table(timings),
            GpuTable.of(timings))
        .map(ResultTable::render)
        .collect(Collectors.joining());
  }

  private ResultTable allocation() {
    var table =
        new ResultTable(
            "Allocation: open, allocate, close. The JDK's arenas zero the block; the pool does not.",
            "Bytes",
            "Pool, us",
            "Confined, us",
            "Shared, us",
            "Confined / pool",
            "Shared / pool");
    for (Timing pool : named("AllocationBenchmark.pool")) {
      double confined = baseline("AllocationBenchmark.confinedArena", pool);
      double shared = baseline("AllocationBenchmark.sharedArena", pool);
      table.add(
          pool.param("bytes"),
          number(pool.seconds() * 1e6),
          number(confined * 1e6),
          number(shared * 1e6),
          number(confined / pool.seconds()),
          number(shared / pool.seconds()));
    }
    return table;
  }

  private ResultTable collectives() {
    var table =
        new ResultTable(
            "Collectives on 4 ranks, beside a copy of as many bytes (the barrier: beside waking the threads).",
            "Collective, bytes a rank",
            "us",
            "Baseline, us",
            "GB/s",
            "Copy, GB/s",
            "Share of baseline");
    for (Timing timing : named("CollectiveBenchmark.collective")) {
      long n = CollectiveCase.elements(timing.param("bytes"));
      long bytes =
          CollectiveCase.valueOf(timing.param("collective")).movedElements(n) * Float.BYTES;
      String label = lower(timing, "collective") + ", " + timing.param("bytes");
      addCollective(table, label, timing, "CollectiveBenchmark.copy", (double) bytes);
    }
    for (Timing timing : named("CollectiveBenchmark.barrier")) {
      addCollective(table, "barrier", timing, "CollectiveBenchmark.wake", Double.NaN);
    }
    return table;
  }

  private void addCollective(
      ResultTable table, String label, Timing timing, String peer, double bytes) {
    double baseline = baseline(peer, timing);
    table.add(
        label,
        number(timing.seconds() * 1e6),
        number(baseline * 1e6),
        number(bytes / timing.seconds() / 1e9),
        number(bytes / baseline / 1e9),
        percent(baseline / timing.seconds()));
  }

  private ResultTable kernel() {
    var table =
        new ResultTable(
            "Causal attention on one rank, beside the FMA peak.",
            "Problem",
            "Pass",
            "ms",
            "GFLOP/s",
            "Share of peak");
    double peak = peak();
    for (Timing timing : named("KernelBenchmark.peak")) {
      table.add("FMA peak", "-", number(timing.seconds() * 1e3), number(peak / 1e9), percent(1));
    }
    for (Timing timing : named("KernelBenchmark.plain", "KernelBenchmark.varied")) {
      AttentionWorkload work = workload(timing);
      double flops = work.forwardFlops() * (timing.param("pass").equals("FORWARD") ? 1 : 2.5);
      double rate = flops / timing.seconds();
      table.add(
          describe(work)
              + (work.variant() == AttentionVariant.PLAIN ? "" : ", " + lower(timing, "variant")),
          lower(timing, "pass"),
          number(timing.seconds() * 1e3),
          number(rate / 1e9),
          percent(rate / peak));
    }
    return table;
  }

  private ResultTable matmul() {
    var table =
        new ResultTable(
            "A linear layer's products, beside the FMA peak.",
            "Tokens x inputs x outputs",
            "Product",
            "ms",
            "GFLOP/s",
            "Share of peak");
    for (Timing timing : named("MatmulBenchmark.multiply")) {
      double rate = MatmulBenchmark.flopsOf(timing.param("layer")) / timing.seconds();
      table.add(
          timing.param("layer") + ", " + lower(timing, "dtype"),
          lower(timing, "product"),
          number(timing.seconds() * 1e3),
          number(rate / 1e9),
          percent(rate / peak()));
    }
    return table;
  }

  /** Returns the measured FLOP/s of the processor, or NaN. */
  private double peak() {
    return named("KernelBenchmark.peak").stream()
        .mapToDouble(
            timing ->
                FmaPeak.FLOPS_PER_ITEM * Integer.parseInt(timing.param("items")) / timing.seconds())
        .findFirst()
        .orElse(Double.NaN);
  }

  private ResultTable strategies() {
    var table =
        new ResultTable(
            "Causal forward plus backward, beside one rank on the same threads.",
            "Problem",
            "Strategy",
            "Ranks",
            "ms",
            "GFLOP/s",
            "One rank, GFLOP/s",
            "Time / one rank's");
    for (Timing timing : named("StrategyBenchmark.split")) {
      double oneRank = baseline("StrategyBenchmark.oneRank", timing);
      AttentionWorkload work = workload(timing);
      double gflop = 3.5 * work.forwardFlops() / 1e9;
      table.add(
          describe(work),
          lower(timing, "strategy"),
          timing.param("ranks"),
          number(timing.seconds() * 1e3),
          number(gflop / timing.seconds()),
          number(gflop / oneRank),
          number(timing.seconds() / oneRank));
    }
    return table;
  }

  private ResultTable overlap() {
    var table =
        new ResultTable(
            "A causal step on two one-thread ranks: the median time for which the busier one is blocked.",
            "Strategy",
            "Fast link, ms",
            "Slow link, ms",
            "Transfers, ms",
            "Hidden");
    for (Timing slow : named("OverlapBenchmark.bothLinks:slowLink")) {
      double fast = baseline("OverlapBenchmark.bothLinks:fastLink", slow);
      double transfers = Double.parseDouble(slow.param("linkMillis")) / 1e3;
      table.add(
          lower(slow, "method"),
          number(fast * 1e3),
          number(slow.seconds() * 1e3),
          number(transfers * 1e3),
          percent(1 - (slow.seconds() - fast) / transfers));
    }
    return table;
  }

  private List<Timing> named(String... names) {
    return timings.stream().filter(timing -> List.of(names).contains(timing.name())).toList();
  }

  /** Returns the seconds of the named benchmark at the same setting, or NaN. */
  private double baseline(String name, Timing of) {
    return named(name).stream()
        .filter(of::agreesWith)
        .mapToDouble(Timing::seconds)
        .findFirst()
        .orElse(Double.NaN);
  }

  private static AttentionWorkload workload(Timing timing) {
    return new AttentionWorkload(
        DType.valueOf(timing.param("dtype")),
        SizeParam.parse(timing.param("seq")),
        Integer.parseInt(timing.param("heads")),
        Integer.parseInt(timing.param("dim")),
        AttentionVariant.valueOf(timing.params().getOrDefault("variant", "PLAIN")));
  }

  private static String describe(AttentionWorkload work) {
    return "%s, %s tokens, %s heads of %s"
        .formatted(work.dtype(), work.seq(), work.heads(), work.dim());
  }

  private static String lower(Timing timing, String key) {
    return timing.param(key).toLowerCase(Locale.ROOT).replace('_', ' ');
  }

  public static String number(double value) {
    if (Double.isNaN(value)) {
      return "-";
    }
    return format(value < 10 ? "%.2f" : value < 100 ? "%.1f" : "%.0f", value);
  }

  static String format(String pattern, double value) {
    return String.format(Locale.ROOT, pattern, value);
  }

  public static String percent(double share) {
    return Double.isNaN(share) ? "-" : Math.round(100 * share) + "%";
  }
}
