package io.github.ulysses4j.jmh.report;

import java.util.List;

/** All the timings of a run, with the look-ups that the tables need. */
record Timings(List<Timing> all) {
  List<Timing> named(String... names) {
    return all.stream().filter(timing -> List.of(names).contains(timing.name())).toList();
  }

  /** Returns the seconds of the named benchmark with the same parameters, or NaN if none ran. */
  double baseline(String name, Timing of) {
    return named(name).stream()
        .filter(of::agreesWith)
        .mapToDouble(Timing::seconds)
        .findFirst()
        .orElse(Double.NaN);
  }
}
