package io.github.ulysses4j.gpucheck.timing;

import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.Collectors;

/**
 * Every implementation's result at one point.
 *
 * @param flops the FLOPs of one call, or 0
 * @param bytes the bytes that one call must read and write, or 0
 */
public record PointTimings(
    String name, double flops, double bytes, List<Measurement> measurements) {
  /** Returns an implementation's result, if it ran at this point. */
  public Optional<Measurement> of(String implementation) {
    return measurements.stream()
        .filter(each -> each.contestant().equals(implementation))
        .findFirst();
  }

  public Optional<Double> secondsOf(String implementation) {
    return of(implementation).map(Measurement::getSeconds);
  }

  public Optional<Double> secondsOfFastestPeer() {
    return measurements.stream()
        .filter(each -> !each.ours())
        .map(Measurement::getSeconds)
        .filter(Objects::nonNull)
        .min(Double::compare);
  }

  /** Returns all the results on one line. */
  public String summary() {
    return measurements.stream()
        .map(each -> each.contestant() + " " + describe(each))
        .collect(Collectors.joining("; ", name + ": ", ""));
  }

  /** Returns an implementation's time, rate and spread, or "" if it did not run at this point. */
  public String describe(String implementation) {
    return of(implementation).map(this::describe).orElse("");
  }

  private String describe(Measurement measurement) {
    Double seconds = measurement.getSeconds();
    if (seconds == null) {
      return measurement.status().toString();
    }
    String text = "%.4g ms".formatted(seconds * 1e3);
    if (flops > 0) {
      text += ", %.0f TFLOP/s".formatted(flops / seconds / 1e12);
    } else if (bytes > 0) {
      text += ", %.0f GB/s".formatted(bytes / seconds / 1e9);
    }
    Double spread = measurement.getSpread();
    text += spread == null ? "" : ", %.0f%%".formatted(100 * spread);
    return measurement.detail().startsWith("cuda-") ? text + ", " + measurement.detail() : text;
  }
}
