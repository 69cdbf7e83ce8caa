package io.github.ulysses4j.jmh.report;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** A Markdown table whose columns line up. The first is aligned left, and the rest right. */
final class ResultTable {
  private final String title;
  private final List<List<String>> rows = new ArrayList<>();

  /** The header's cells are separated as in Markdown, by a bar between spaces. */
  ResultTable(String title, String header) {
    this.title = title;
    rows.add(List.of(header.split(" \\| ", -1)));
  }

  /** Adds a row. A {@code double} is rounded to about three digits, and NaN becomes a dash. */
  void add(Object... cells) {
    rows.add(
        Stream.of(cells)
            .map(cell -> cell instanceof Double x ? number(x) : cell.toString())
            .toList());
  }

  static String number(double value) {
    return format(value < 10 ? "%.2f" : value < 100 ? "%.1f" : "%.0f", value);
  }

  static String percent(double share) {
    return Double.isNaN(share) ? "-" : Math.round(100 * share) + "%";
  }

  static String format(String pattern, double value) {
    return Double.isNaN(value) ? "-" : String.format(Locale.ROOT, pattern, value);
  }

  /** Returns the title and the table, or nothing if it has no rows. */
  String render() {
    if (rows.size() == 1) {
      return "";
    }
    var lines = new ArrayList<>(rows.stream().map(this::line).toList());
    lines.add(
        1, line(columns().mapToObj(c -> "-".repeat(width(c) - 1) + (c == 0 ? "-" : ":")).toList()));
    return "\n" + title + "\n\n" + String.join("", lines);
  }

  private String line(List<String> cells) {
    return columns()
        .mapToObj(
            c -> {
              String padding = " ".repeat(width(c) - cells.get(c).length());
              return c == 0 ? cells.get(c) + padding : padding + cells.get(c);
            })
        .collect(Collectors.joining(" | ", "| ", " |\n"));
  }

  private IntStream columns() {
    return IntStream.range(0, rows.getFirst().size());
  }

  private int width(int column) {
    return rows.stream().mapToInt(row -> row.get(column).length()).max().orElseThrow();
  }
}
