package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.memory.Tensor;
import java.io.Serializable;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.Collectors;

/**
 * How many values of each result are NaN or infinite.
 *
 * @param counts by the result's name; a result with none is left out
 */
record NonFiniteCounts(Map<String, Long> counts) implements Serializable {
  /** Scans every value of one rank's results. */
  static NonFiniteCounts in(ResultShard results) {
    var counts = new TreeMap<String, Long>();
    results.byName().forEach((name, values) -> counts.put(name, count(values, name.equals("lse"))));
    counts.values().removeIf(count -> count == 0);
    return new NonFiniteCounts(counts);
  }

  /** An lse of minus infinity is not counted: it is correct for a query that sees no key. */
  private static long count(Tensor values, boolean isLse) {
    return TensorScan.count(values, value -> !Double.isFinite(value) && !(isLse && value < 0));
  }

  NonFiniteCounts and(NonFiniteCounts other) {
    var sum = new TreeMap<>(counts);
    other.counts.forEach((name, count) -> sum.merge(name, count, Long::sum));
    return new NonFiniteCounts(sum);
  }

  Optional<String> message() {
    if (counts.isEmpty()) {
      return Optional.empty();
    }
    String where =
        counts.entrySet().stream()
            .map(it -> Text.count(it.getValue(), "value") + " of " + it.getKey())
            .collect(Collectors.joining(", "));
    return Optional.of(
        "The results are not finite: NaN or infinity is in %s. An input holds one, or a score or a"
            .concat(" result overflows its type. Check the inputs and --scale.")
            .formatted(where));
  }
}
