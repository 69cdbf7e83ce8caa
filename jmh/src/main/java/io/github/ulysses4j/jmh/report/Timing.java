package io.github.ulysses4j.jmh.report;

import io.github.ulysses4j.jmh.support.AttentionVariant;
import io.github.ulysses4j.jmh.support.CausalWorkload;
import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.memory.DType;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.infra.BenchmarkParams;
import org.openjdk.jmh.results.Result;
import org.openjdk.jmh.results.RunResult;

/**
 * The time of one benchmark at one setting of its parameters.
 *
 * @param name the class and method, such as {@code KernelBenchmark.peak}
 * @param seconds the time of one call in the best iteration, since outside load only ever adds time
 */
public record Timing(String name, Map<String, String> params, double seconds) {
  /** Converts the results that are average times. Other modes appear only in JMH's own table. */
  public static List<Timing> of(Collection<RunResult> results) {
    return results.stream()
        .filter(result -> result.getParams().getMode() == Mode.AverageTime)
        .flatMap(Timing::of)
        .toList();
  }

  /**
   * Converts a result and its JMH counters, which are times too and are named {@code
   * method:counter}. Outside load can move a counter either way, so its median is used.
   */
  private static Stream<Timing> of(RunResult result) {
    BenchmarkParams run = result.getParams();
    var params = new LinkedHashMap<String, String>();
    run.getParamsKeys().forEach(key -> params.put(key, run.getParam(key)));
    String name = run.getBenchmark().replaceFirst("^([a-z0-9]+\\.)+", ""); // drops the package
    double unit = (double) run.getTimeUnit().toNanos(1) / 1e9;
    var timings = Stream.<Timing>builder();
    timings.add(
        new Timing(name, params, result.getPrimaryResult().getStatistics().getMin() * unit));
    for (Result<?> counter : result.getSecondaryResults().values()) {
      double median = counter.getStatistics().getPercentile(50);
      timings.add(new Timing(name + ":" + counter.getLabel(), params, median * unit));
    }
    return timings.build();
  }

  /** Returns a parameter as words, such as "all to all" for {@code ALL_TO_ALL}. */
  String words(String key) {
    return param(key).toLowerCase(Locale.ROOT).replace('_', ' ');
  }

  double size(String key) {
    return (double) SizeParam.parse(param(key));
  }

  CausalWorkload workload() {
    return new CausalWorkload(
        DType.valueOf(param("dtype")),
        SizeParam.parse(param("seq")),
        Integer.parseInt(param("heads")),
        Integer.parseInt(param("dim")),
        AttentionVariant.valueOf(params.getOrDefault("variant", "PLAIN")));
  }

  /** Returns the workload's type and sizes, for a table's first column. */
  String problem() {
    CausalWorkload work = workload();
    return "%s, %s tokens, %s heads of %s"
        .formatted(work.dtype(), work.seq(), work.heads(), work.dim());
  }

  String param(String key) {
    return Objects.requireNonNull(params.get(key), key);
  }

  /** Returns whether every parameter that both timings have has the same value in both. */
  boolean agreesWith(Timing other) {
    return params.entrySet().stream()
        .allMatch(e -> other.params.getOrDefault(e.getKey(), e.getValue()).equals(e.getValue()));
  }
}
