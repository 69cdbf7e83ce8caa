package io.github.ulysses4j.cli.console;

import java.util.List;
import java.util.Locale;

/** Numbers and names as people read them, the same in every locale. */
public final class Text {
  private static final List<String> BYTE_UNITS = List.of("KiB", "MiB", "GiB", "TiB", "PiB", "EiB");

  private Text() {}

  public static String name(Enum<?> constant) {
    return constant.name().toLowerCase(Locale.ROOT);
  }

  /** Returns, for example, {@code 1 rank} or {@code 16,384 tokens}. */
  public static String count(long count, String noun) {
    return String.format(Locale.ROOT, "%,d %s%s", count, noun, count == 1 ? "" : "s");
  }

  /** Returns at least three significant digits, down to thousandths. */
  public static String number(double value) {
    int decimals = value >= 100 || value == 0 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : 3;
    return String.format(Locale.ROOT, "%,." + decimals + "f", value);
  }

  public static String bytes(double bytes) {
    if (bytes < 1024) {
      return (long) bytes + " B";
    }
    int power = Math.min(Math.getExponent(bytes) / 10, BYTE_UNITS.size());
    return number(Math.scalb(bytes, -10 * power)) + " " + BYTE_UNITS.get(power - 1);
  }

  public static String seconds(double seconds) {
    return seconds < 1 ? number(seconds * 1e3) + " ms" : number(seconds) + " s";
  }

  /** Returns an estimate, such as {@code 3 min 20 s}. */
  static String roughTime(double seconds) {
    long whole = (long) Math.ceil(seconds);
    if (whole < 60) {
      return whole + " s";
    }
    return whole < 3600
        ? whole / 60 + " min " + whole % 60 + " s"
        : whole / 3600 + " h " + whole % 3600 / 60 + " min";
  }

  public static String percent(double share) {
    return String.format(Locale.ROOT, "%.1f%%", 100 * share);
  }

  /** Returns a user's text with no line break or other control character. */
  public static String oneLine(String text) {
    return text.strip().replaceAll("\\p{Cc}+", " ");
  }

  /** Returns one line of a report, with the values of all lines in one column. */
  public static String row(String label, String value) {
    return String.format(Locale.ROOT, "%-15s%s", label, value);
  }
}
