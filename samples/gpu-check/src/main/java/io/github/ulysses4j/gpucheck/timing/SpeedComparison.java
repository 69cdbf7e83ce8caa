package io.github.ulysses4j.gpucheck.timing;

import static java.util.stream.Collectors.joining;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.stream.Stream;

/** Summarizes the timings of many points: the speed-ups, and why some times are missing. */
public record SpeedComparison(List<PointTimings> points) {
  private record Speedup(String point, double value) {
    @Override
    public String toString() {
      return "%.2f (%s)".formatted(value, point);
    }
  }

  public List<String> implementations() {
    return measurements().map(Measurement::contestant).distinct().toList();
  }

  /** Compares the shipped kernels with the peers, and each variant with the shipped kernels. */
  public List<String> lines() {
    String shipped = KernelVariant.shipped().name();
    var lines = new ArrayList<String>();
    compare(shipped, "the fastest peer", PointTimings::secondsOfFastestPeer, lines);
    compare(
        shipped,
        "FlexAttention at the masked and latent points",
        point ->
            point
                .secondsOf(TimingHarness.FLEX)
                .filter(_ -> TimingGrid.BESIDE_FLEX.matcher(point.name()).find()),
        lines);
    measurements()
        .filter(each -> each.ours() && !each.contestant().equals(shipped))
        .map(Measurement::contestant)
        .distinct()
        .forEach(name -> compare(name, shipped, point -> point.secondsOf(shipped), lines));
    return lines;
  }

  /** Lists each reason for a missing time once, with the first point that it applies to. */
  public List<String> reasons() {
    var pointsByReason = new LinkedHashMap<String, List<String>>();
    for (PointTimings point : points) {
      for (Measurement each : point.measurements()) {
        if (each.getSeconds() == null) {
          String reason = "%s, %s: %s".formatted(each.contestant(), each.status(), each.detail());
          pointsByReason.computeIfAbsent(reason, _ -> new ArrayList<>()).add(point.name());
        }
      }
    }
    var lines = new ArrayList<String>();
    pointsByReason.forEach(
        (reason, names) -> {
          String more = names.size() == 1 ? "" : ", and " + (names.size() - 1) + " more";
          lines.add("%s (%s%s)".formatted(reason, names.getFirst(), more));
        });
    return lines;
  }

  private void compare(
      String name,
      String baseline,
      Function<PointTimings, Optional<Double>> baselineSeconds,
      List<String> lines) {
    var speedups = new ArrayList<Speedup>();
    var byKernel = new TreeMap<String, List<Double>>();
    for (PointTimings point : points) {
      Optional<Double> seconds = point.secondsOf(name);
      Optional<Double> other = baselineSeconds.apply(point);
      if (seconds.isPresent() && other.isPresent()) {
        speedups.add(new Speedup(point.name(), other.get() / seconds.get()));
        String kernel = point.name().replaceAll("^(.* d\\d\\S*).*", "$1"); // such as "forward d128"
        byKernel.computeIfAbsent(kernel, _ -> new ArrayList<>()).add(speedups.getLast().value());
      }
    }
    if (!speedups.isEmpty()) {
      speedups.sort(Comparator.comparingDouble(Speedup::value));
      String medians =
          byKernel.entrySet().stream()
              .map(each -> "%s %.2f".formatted(each.getKey(), Measurement.median(each.getValue())))
              .collect(joining(", "));
      lines.add(
          "%s, times as fast as %s: from %s to %s. Medians: %s."
              .formatted(name, baseline, speedups.getFirst(), speedups.getLast(), medians));
    }
  }

  private Stream<Measurement> measurements() {
    return points.stream().flatMap(point -> point.measurements().stream());
  }
}
