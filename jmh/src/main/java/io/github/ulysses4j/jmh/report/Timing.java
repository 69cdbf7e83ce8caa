package io.github.ulysses4j.jmh.report;

import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.infra.BenchmarkParams;
import org.openjdk.jmh.results.Result;
import org.openjdk.jmh.results.RunResult;

/**
 * The time of one benchmark at one setting.
 *
 * @param name the class and method, such as {@code KernelBenchmark.peak}
 * @param seconds for one call, in the best iteration: outside load only ever adds time
 */
public record Timing(String name, Map<String, String> params, double seconds) {
  /** Returns the results that are average times. JMH's own table has any others. */
  public static List<Timing> of(Collection<RunResult> results) {
    return results.stream()
        .filter(result -> result.getParams().getMode() == Mode.AverageTime)
        .flatMap(Timing::of)
        .toList();
  }

  /**
   * A counter is a time too, named {@code method:counter}. Load can move one either way, so it has
   * its median.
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

  public String param(String key) {
    return Objects.requireNonNull(params.get(key), key);
  }

  /** Returns whether the parameters that both have are equal. */
  public boolean agreesWith(Timing other) {
    return params.entrySet().stream()
        .allMatch(e -> other.params.getOrDefault(e.getKey(), e.getValue()).equals(e.getValue()));
  }
}
