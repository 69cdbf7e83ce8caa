package io.github.ulysses4j.jmh.report;

import static io.github.ulysses4j.jmh.report.ResultTable.percent;

import io.github.ulysses4j.jmh.cpu.DecodeBenchmark;
import io.github.ulysses4j.jmh.cpu.FmaPeak;
import io.github.ulysses4j.jmh.cpu.MatmulBenchmark;
import io.github.ulysses4j.jmh.cpu.ReadBandwidth;
import io.github.ulysses4j.jmh.support.AttentionVariant;
import io.github.ulysses4j.jmh.support.CausalWorkload;

/** The tables of the benchmarks on one CPU rank. */
record CpuTables(Timings timings) {
  ResultTable allocation() {
    var table =
        new ResultTable(
            "Allocation: open, allocate, close. The JDK's arenas zero the block; the pool does not.",
            "Bytes | Pool, us | Confined, us | Shared, us");
    for (Timing pool : timings.named("AllocationBenchmark.pool")) {
      double confined = timings.baseline("AllocationBenchmark.confinedArena", pool);
      double shared = timings.baseline("AllocationBenchmark.sharedArena", pool);
      table.add(pool.param("bytes"), pool.seconds() * 1e6, confined * 1e6, shared * 1e6);
    }
    return table;
  }

  ResultTable attention() {
    var table =
        new ResultTable(
            "Causal attention on one rank, beside the FMA peak.",
            "Problem | Pass | ms | GFLOP/s | Share of peak");
    double peak = peakFlops();
    for (Timing timing : timings.named("KernelBenchmark.peak")) {
      table.add("FMA peak", "-", timing.seconds() * 1e3, peak / 1e9, percent(1));
    }
    for (Timing timing : timings.named("KernelBenchmark.plain", "KernelBenchmark.varied")) {
      CausalWorkload work = timing.workload();
      double cost = timing.param("pass").equals("FORWARD") ? 1 : CausalWorkload.BACKWARD_COST;
      double rate = cost * work.forwardFlops() / timing.seconds();
      String suffix =
          work.variant() == AttentionVariant.PLAIN ? "" : ", " + timing.words("variant");
      String problem = timing.problem() + suffix;
      table.add(
          problem, timing.words("pass"), timing.seconds() * 1e3, rate / 1e9, percent(rate / peak));
    }
    return table;
  }

  ResultTable masks() {
    var table =
        new ResultTable(
            "Masks on one rank, in GFLOP/s of the visible pairs: medians.",
            "Mask | Beside | Forward | Share of its rate | Backward | Share of its rate");
    for (Timing run : timings.named("MaskBenchmark.besideCausal")) {
      addMask(table, run, run.words("mask"), "causal");
    }
    for (Timing run : timings.named("MaskBenchmark.besideLoop")) {
      addMask(table, run, "right padding", "a loop over the rows");
    }
    return table;
  }

  private void addMask(ResultTable table, Timing run, String mask, String beside) {
    double forward = timings.baseline(run.name() + ":forward", run);
    double backward = timings.baseline(run.name() + ":backward", run);
    table.add(
        mask,
        beside,
        1 / forward,
        percent(timings.baseline(run.name() + ":besideForward", run) / forward),
        1 / backward,
        percent(timings.baseline(run.name() + ":besideBackward", run) / backward));
  }

  ResultTable matmul() {
    var table =
        new ResultTable(
            "A linear layer's products, beside the FMA peak.",
            "Tokens x inputs x outputs | Product | ms | GFLOP/s | Share of peak");
    for (Timing timing : timings.named("MatmulBenchmark.multiply")) {
      double rate = MatmulBenchmark.flopsOf(timing.param("layer")) / timing.seconds();
      String layer = timing.param("layer") + ", " + timing.words("dtype");
      String share = percent(rate / peakFlops());
      table.add(layer, timing.words("product"), timing.seconds() * 1e3, rate / 1e9, share);
    }
    return table;
  }

  ResultTable decode() {
    var table =
        new ResultTable(
            "Decoding one token, beside the quickest of three plain reads of as many bytes: medians.",
            "Cache | ms | GB/s | Plain read, GB/s | Share of bandwidth");
    for (Timing step : timings.named("DecodeBenchmark.turns:step")) {
      String seq = step.param("seq");
      String heads = step.param("heads");
      int dim = Integer.parseInt(step.param("dim"));
      long bytes = DecodeBenchmark.cacheBytes(step.param("type"), seq, heads, dim);
      double rate = (double) bytes / step.seconds();
      double read = timings.baseline("DecodeBenchmark.turns:plainRead", step);
      double limit = (double) ReadBandwidth.rounded(bytes) / read;
      String cache = "%s, %s tokens, %s heads of %d".formatted(step.words("type"), seq, heads, dim);
      table.add(cache, step.seconds() * 1e3, rate / 1e9, limit / 1e9, percent(rate / limit));
    }
    return table;
  }

  /** Returns the processor's measured FLOP/s, or NaN if that benchmark did not run. */
  private double peakFlops() {
    return timings.named("KernelBenchmark.peak").stream()
        .mapToDouble(peak -> FmaPeak.FLOPS_PER_ITEM * peak.size("items") / peak.seconds())
        .findFirst()
        .orElse(Double.NaN);
  }
}
