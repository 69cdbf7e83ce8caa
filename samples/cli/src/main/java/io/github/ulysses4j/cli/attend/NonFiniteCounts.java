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
  private static final long MAX_ELEMENTS_PER_COPY = 1 << 18;

  /** Scans every value of one rank's results. */
  static NonFiniteCounts in(ResultShard results) {
    var counts = new TreeMap<String, Long>();
    results.byName().forEach((name, values) -> counts.put(name, count(values, name.equals("lse"))));
    counts.values().removeIf(count -> count == 0);
    return new NonFiniteCounts(counts);
  }

  /** An lse of minus infinity is not counted: it is correct for a query that sees no key. */
  private static long count(Tensor values, boolean isLse) {
    if (values.elementCount() > MAX_ELEMENTS_PER_COPY) {
      int axis = 0;
      while (values.size(axis) == 1) {
        axis++;
      }
      long half = values.size(axis) / 2;
      return count(values.slice(axis, 0, half), isLse)
          + count(values.slice(axis, half, values.size(axis) - half), isLse);
    }
    long count = 0;
    for (float value : values.toFloatArray()) {
      count += Float.isFinite(value) || (isLse && value < 0) ? 0 : 1;
    }
    return count;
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
