package io.github.ulysses4j.gpucheck.timing;

import io.github.ulysses4j.gpucheck.process.Status;
import java.util.Collections;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One implementation's result at one point. The components and the two public getters are fields of
 * report.json.
 *
 * @param contestant the name of the variant or peer
 * @param detail the kernel that ran, or why there is no time
 * @param samples the seconds of one call, in each batch of each round
 * @param hostSeconds the least time that the host took to queue one call
 */
public record Measurement(
    String contestant,
    boolean ours,
    Status status,
    String detail,
    List<Double> samples,
    double hostSeconds) {

  /** Returns the median sample. */
  public @Nullable Double getSeconds() {
    return samples.isEmpty() ? null : median(samples);
  }

  static double median(List<Double> values) {
    List<Double> sorted = values.stream().sorted().toList();
    return (sorted.get((sorted.size() - 1) / 2) + sorted.get(sorted.size() / 2)) / 2;
  }

  /** Returns the range of the samples divided by their median, as a measure of noise. */
  public @Nullable Double getSpread() {
    Double median = getSeconds();
    return median == null || samples.size() < 2
        ? null
        : (Collections.max(samples) - Collections.min(samples)) / median;
  }

  /** Adds a later round. If that round failed, the earlier rounds are discarded. */
  Measurement and(Measurement later) {
    if (later.status != Status.PASSED) {
      return later;
    }
    List<Double> all = Stream.concat(samples.stream(), later.samples.stream()).toList();
    return new Measurement(
        contestant, ours, status, detail, all, Math.min(hostSeconds, later.hostSeconds));
  }
}
