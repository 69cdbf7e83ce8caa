package io.github.ulysses4j.gpucheck.timing;

import com.fasterxml.jackson.annotation.JsonIgnore;
import com.fasterxml.jackson.annotation.JsonProperty;
import io.github.ulysses4j.gpucheck.process.Status;
import java.util.Collections;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One contestant's result at one point.
 *
 * @param detail the kernel that ran, or why there is no time
 * @param samples the seconds of one call, in each batch of each round
 * @param hostSeconds the least time that the host took to queue one call
 */
public record Measurement(
    String contestant,
    boolean ours,
    Status status,
    String detail,
    @JsonIgnore List<Double> samples,
    double hostSeconds,
    @JsonIgnore List<Double> probe) {

  /** Two results in bf16 agree far better than this, and those of two problems far worse. */
  private static final double PROBE_TOLERANCE = 0.05;

  static Measurement of(String contestant, boolean ours, Answer answer) {
    return new Measurement(
        contestant,
        ours,
        Status.PASSED,
        answer.kernel(),
        answer.seconds(),
        answer.hostSeconds(),
        answer.probe());
  }

  static Measurement missing(String contestant, boolean ours, Status status, String reason) {
    return new Measurement(contestant, ours, status, reason, List.of(), 0, List.of());
  }

  /** Returns the median sample. */
  @JsonProperty
  public @Nullable Double seconds() {
    return samples.isEmpty() ? null : median(samples);
  }

  static double median(List<Double> values) {
    List<Double> sorted = values.stream().sorted().toList();
    return (sorted.get((sorted.size() - 1) / 2) + sorted.get(sorted.size() / 2)) / 2;
  }

  /** Returns the range of the samples over their median. A smaller difference is noise. */
  @JsonProperty
  public @Nullable Double spread() {
    Double median = seconds();
    return median == null || samples.size() < 2
        ? null
        : (Collections.max(samples) - Collections.min(samples)) / median;
  }

  /** Adds a later round. If that failed, the earlier ones do not count either. */
  Measurement and(Measurement later) {
    if (later.status != Status.PASSED) {
      return later;
    }
    List<Double> all = Stream.concat(samples.stream(), later.samples.stream()).toList();
    return new Measurement(
        contestant, ours, status, detail, all, Math.min(hostSeconds, later.hostSeconds), probe);
  }

  /** Tells whether the two computed the same thing, as far as both have a probe. */
  boolean agreesWith(Measurement other) {
    if (probe.isEmpty() || other.probe.isEmpty()) {
      return true;
    }
    double errors = 0;
    double squares = 0;
    for (int i = 0; i < Math.min(probe.size(), other.probe.size()); i++) {
      errors += Math.pow(probe.get(i) - other.probe.get(i), 2);
      squares += Math.pow(other.probe.get(i), 2);
    }
    return probe.size() == other.probe.size()
        && Math.sqrt(errors) <= PROBE_TOLERANCE * Math.sqrt(squares);
  }
}
