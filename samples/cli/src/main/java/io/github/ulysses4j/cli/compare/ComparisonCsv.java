package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.console.ReportFiles;
import java.math.BigDecimal;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** A comparison as RFC 4180 text: a header, and a line for each point. */
final class ComparisonCsv {
  /**
   * Matches where a spreadsheet may see a formula begin: at the start of a field, and after a
   * semicolon, tab or line break, where a spreadsheet with another separator would start a new
   * cell.
   */
  private static final Pattern FORMULA =
      Pattern.compile("(?<=^|[;\\t\\r\\n])(?=[\\p{Z}\\s\"]*[=+\\-@＝＋－＠])");

  private static final Pattern PLAIN = Pattern.compile("[A-Za-z0-9][A-Za-z0-9 ]*");

  private static final String HEADER =
      line(ComparisonColumns.ALL.stream().map(ComparisonColumns.Column::name));

  static final ReportFiles.Kind REPORT =
      new ReportFiles.Kind(CompareCommand.NAME, "csv", start -> start.startsWith(HEADER));

  private ComparisonCsv() {}

  static String of(Comparison comparison) {
    var text = new StringBuilder(HEADER);
    for (SweepPointResult result : comparison.results()) {
      text.append(
          line(ComparisonColumns.ALL.stream().map(it -> field(it.value().of(comparison, result)))));
    }
    return text.toString();
  }

  private static String line(Stream<String> fields) {
    return fields.collect(Collectors.joining(",", "", "\r\n"));
  }

  static String field(@Nullable Object value) {
    return switch (value) {
      case null -> "";
      case BigDecimal number -> number.toPlainString();
      case Number number -> number.toString();
      default -> text(value.toString());
    };
  }

  /**
   * Quotes a text. An apostrophe goes before any formula, which makes spreadsheets show it as text.
   */
  private static String text(String text) {
    return PLAIN.matcher(text).matches()
        ? text
        : '"' + FORMULA.matcher(text).replaceAll("'").replace("\"", "\"\"") + '"';
  }
}
