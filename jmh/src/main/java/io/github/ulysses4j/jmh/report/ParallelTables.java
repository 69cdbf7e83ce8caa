package io.github.ulysses4j.jmh.report;

import static io.github.ulysses4j.jmh.report.ResultTable.format;
import static io.github.ulysses4j.jmh.report.ResultTable.percent;

import io.github.ulysses4j.jmh.parallel.AutoBenchmark;
import io.github.ulysses4j.jmh.parallel.CollectiveCase;
import io.github.ulysses4j.jmh.support.CausalWorkload;
import java.util.stream.Stream;

/** The tables of the benchmarks on several CPU ranks. */
record ParallelTables(Timings timings) {
  ResultTable collectives() {
    var table =
        new ResultTable(
            "Collectives on 4 ranks, beside a copy of as many bytes (the barrier: beside waking the threads).",
            "Collective, bytes a rank | us | Baseline, us | GB/s | Copy, GB/s | Share of baseline");
    for (Timing timing : timings.named("CollectiveBenchmark.collective")) {
      long n = CollectiveCase.elements(timing.param("bytes"));
      long moved = CollectiveCase.valueOf(timing.param("collective")).movedElements(n);
      String label = timing.words("collective") + ", " + timing.param("bytes");
      addCollective(table, label, timing, "copy", (double) moved * Float.BYTES / 1e9);
    }
    for (Timing timing : timings.named("CollectiveBenchmark.barrier")) {
      addCollective(table, "barrier", timing, "wake", Double.NaN);
    }
    return table;
  }

  private void addCollective(ResultTable table, String label, Timing of, String peer, double gb) {
    double ours = of.seconds();
    double theirs = timings.baseline("CollectiveBenchmark." + peer, of);
    table.add(label, ours * 1e6, theirs * 1e6, gb / ours, gb / theirs, percent(theirs / ours));
  }

  ResultTable mpi() {
    var table =
        new ResultTable(
            "All-to-all between processes, beside MPI_Alltoall from C.",
            "Launcher | Ranks | Bytes a rank | Java, ms | C, ms | Java, GB/s a rank | Share of C's speed");
    for (Timing java : timings.named("MpiBenchmark.fromJava")) {
      double c = timings.baseline("MpiBenchmark.fromC", java);
      table.add(
          java.param("mpirun"),
          java.param("processes"),
          java.param("bytes"),
          java.seconds() * 1e3,
          c * 1e3,
          java.size("bytes") / java.seconds() / 1e9,
          percent(c / java.seconds()));
    }
    return table;
  }

  ResultTable strategies() {
    var table =
        new ResultTable(
            "Causal forward plus backward, beside one rank on the same threads.",
            "Problem | Strategy | Ranks | ms | GFLOP/s | One rank, GFLOP/s | Time / one rank's");
    for (Timing timing : timings.named("StrategyBenchmark.split")) {
      double oneRank = timings.baseline("StrategyBenchmark.oneRank", timing);
      double gflop = (1 + CausalWorkload.BACKWARD_COST) * timing.workload().forwardFlops() / 1e9;
      table.add(
          timing.problem(),
          timing.words("strategy"),
          timing.param("ranks"),
          timing.seconds() * 1e3,
          gflop / timing.seconds(),
          gflop / oneRank,
          timing.seconds() / oneRank);
    }
    return table;
  }

  ResultTable overlap() {
    var table =
        new ResultTable(
            "A causal step on two one-thread ranks: the median time for which the busier one is blocked.",
            "Strategy | Fast link, ms | Slow link, ms | Transfers, ms | Hidden");
    for (Timing timing : timings.named("OverlapBenchmark.bothLinks:slowLink")) {
      double slow = timing.seconds() * 1e3;
      double fast = timings.baseline("OverlapBenchmark.bothLinks:fastLink", timing) * 1e3;
      double link = Double.parseDouble(timing.param("linkMillis"));
      table.add(timing.words("method"), fast, slow, link, percent(1 - (slow - fast) / link));
    }
    return table;
  }

  ResultTable auto() {
    var table =
        new ResultTable(
            "A causal step on four ranks over slowed links.",
            "Scheme | Job | Measured, ms | Predicted, ms | Over the best named scheme");
    for (Timing timing : timings.named("AutoBenchmark.step")) {
      double best =
          timings.named(timing.name()).stream()
              .filter(other -> !other.param("scheme").equals(AutoBenchmark.AUTO))
              .filter(
                  other ->
                      Stream.of("job", "seq", "megabytesPerSecond")
                          .allMatch(key -> other.param(key).equals(timing.param(key))))
              .mapToDouble(Timing::seconds)
              .min()
              .orElse(timing.seconds());
      table.add(
          timing.words("scheme"),
          timing.words("job"),
          format("%.0f", timing.seconds() * 1e3),
          format("%.0f", timings.baseline("AutoBenchmark.step:predicted", timing) * 1e3),
          format("%.2f", timing.seconds() / best));
    }
    return table;
  }
}
