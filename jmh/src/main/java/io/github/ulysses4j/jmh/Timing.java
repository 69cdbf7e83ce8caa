package io.github.ulysses4j.jmh;

import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.infra.BenchmarkParams;
import org.openjdk.jmh.results.RunResult;

/**
 * The time of one benchmark at one setting.
 *
 * @param name the class and method, such as {@code KernelBenchmark.peak}
 * @param seconds for one call, in the best iteration: outside load only ever adds time
 */
record Timing(String name, Map<String, String> params, double seconds) {
  /** Returns the results that are average times. JMH's own table has any others. */
  static List<Timing> of(Collection<RunResult> results) {
    return results.stream()
        .filter(result -> result.getParams().getMode() == Mode.AverageTime)
        .map(Timing::of)
        .toList();
  }

  private static Timing of(RunResult result) {
    BenchmarkParams run = result.getParams();
    var params = new LinkedHashMap<String, String>();
    run.getParamsKeys().forEach(key -> params.put(key, run.getParam(key)));
    double unit = (double) run.getTimeUnit().toNanos(1) / 1e9;
    return new Timing(
        run.getBenchmark().substring(Timing.class.getPackageName().length() + 1),
        params,
        result.getPrimaryResult().getStatistics().getMin() * unit);
  }

  String param(String key) {
    return Objects.requireNonNull(params.get(key), key);
  }

  /** Returns whether the parameters that both have are equal. */
  boolean agreesWith(Timing other) {
    return params.entrySet().stream()
        .allMatch(e -> other.params.getOrDefault(e.getKey(), e.getValue()).equals(e.getValue()));
  }
}
