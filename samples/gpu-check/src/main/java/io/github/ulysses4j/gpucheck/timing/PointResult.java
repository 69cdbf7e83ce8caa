package io.github.ulysses4j.gpucheck.timing;

import java.util.List;
import java.util.Objects;
import java.util.Optional;

/**
 * Every contestant's result at one point.
 *
 * @param flops those of one call, or 0
 * @param bytes what one call must read and write, or 0
 */
public record PointResult(String name, double flops, double bytes, List<Measurement> measurements) {
  /** Returns a contestant's result, if it took part. */
  public Optional<Measurement> of(String contestant) {
    return measurements.stream().filter(each -> each.contestant().equals(contestant)).findFirst();
  }

  public Optional<Double> secondsOf(String contestant) {
    return of(contestant).map(Measurement::seconds);
  }

  public Optional<Double> secondsOfFastestPeer() {
    return measurements.stream()
        .filter(each -> !each.ours())
        .map(Measurement::seconds)
        .filter(Objects::nonNull)
        .min(Double::compare);
  }
}
