package io.github.ulysses4j.gpucheck.timing;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.mapping;
import static java.util.stream.Collectors.toList;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.stream.Stream;

/** Puts the results of a race into words. */
public record Standings(List<PointResult> points) {
  private record Ratio(String point, double value) {
    /** Returns the start of the point's name, which tells its kernel: {@code forward d128}. */
    String kernel() {
      return point.replaceAll("^(\\S+ \\S+).*", "$1");
    }

    @Override
    public String toString() {
      return "%.2f (%s)".formatted(value, point);
    }
  }

  public List<String> contestants() {
    return measurements().map(Measurement::contestant).distinct().toList();
  }

  /**
   * Returns how the shipped kernels compare with the peers, and each variant with those kernels.
   */
  public List<String> lines() {
    String shipped = Variant.shipped().name();
    var lines = new ArrayList<String>();
    compare(shipped, "the fastest peer", PointResult::secondsOfFastestPeer, lines);
    measurements()
        .filter(Measurement::ours)
        .map(Measurement::contestant)
        .distinct()
        .filter(name -> !name.equals(shipped))
        .forEach(name -> compare(name, shipped, point -> point.secondsOf(shipped), lines));
    return lines;
  }

  /** Returns each reason for which a contestant has no time, once. */
  public List<String> reasons() {
    var places = new LinkedHashMap<String, List<String>>();
    for (PointResult point : points) {
      for (Measurement each : point.measurements()) {
        if (each.seconds() == null) {
          String reason = "%s, %s: %s".formatted(each.contestant(), each.status(), each.detail());
          places.computeIfAbsent(reason, _ -> new ArrayList<>()).add(point.name());
        }
      }
    }
    return places.entrySet().stream()
        .map(
            e ->
                "%s (%s, and %d more)"
                    .formatted(e.getKey(), e.getValue().getFirst(), e.getValue().size() - 1))
        .map(line -> line.replace(", and 0 more)", ")"))
        .toList();
  }

  /** Returns one point's results on a line. */
  public static String line(PointResult point) {
    return point.measurements().stream()
        .map(each -> each.contestant() + " " + cell(point, each))
        .collect(joining("; ", point.name() + ": ", ""));
  }

  public static String cell(PointResult point, Measurement measurement) {
    Double seconds = measurement.seconds();
    if (seconds == null) {
      return measurement.status().toString();
    }
    String cell = "%.4g ms".formatted(seconds * 1e3);
    if (point.flops() > 0) {
      cell += ", %.0f TFLOP/s".formatted(point.flops() / seconds / 1e12);
    } else if (point.bytes() > 0) {
      cell += ", %.0f GB/s".formatted(point.bytes() / seconds / 1e9);
    }
    Double spread = measurement.spread();
    cell += spread == null ? "" : ", %.0f%%".formatted(100 * spread);
    return measurement.detail().startsWith("cuda-") ? cell + ", " + measurement.detail() : cell;
  }

  private void compare(
      String name,
      String other,
      Function<PointResult, Optional<Double>> secondsOfOther,
      List<String> lines) {
    List<Ratio> ratios =
        points.stream()
            .flatMap(
                point ->
                    point
                        .secondsOf(name)
                        .flatMap(
                            mine ->
                                secondsOfOther
                                    .apply(point)
                                    .map(theirs -> new Ratio(point.name(), theirs / mine)))
                        .stream())
            .sorted(Comparator.comparingDouble(Ratio::value))
            .toList();
    if (ratios.isEmpty()) {
      return;
    }
    Map<String, List<Double>> byKernel =
        ratios.stream()
            .collect(groupingBy(Ratio::kernel, TreeMap::new, mapping(Ratio::value, toList())));
    String medians =
        byKernel.entrySet().stream()
            .map(each -> "%s %.2f".formatted(each.getKey(), Measurement.median(each.getValue())))
            .collect(joining(", "));
    lines.add(
        "%s, times as fast as %s: from %s to %s. Medians: %s."
            .formatted(name, other, ratios.getFirst(), ratios.getLast(), medians));
  }

  private Stream<Measurement> measurements() {
    return points.stream().flatMap(point -> point.measurements().stream());
  }
}
