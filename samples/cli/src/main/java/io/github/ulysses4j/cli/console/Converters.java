package io.github.ulysses4j.cli.console;

import io.github.ulysses4j.attention.AttentionOptions;
import java.math.BigDecimal;
import java.time.Duration;
import java.util.Iterator;
import java.util.List;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.TypeConversionException;

/** Parses the values of options. Suffixes count in powers of 1024, in any case. */
public final class Converters {
  private static final Pattern SIZE =
      Pattern.compile("(\\d+(?:\\.\\d+)?) ?(?:([KMGT])(?:I?B)?|B)?", Pattern.CASE_INSENSITIVE);
  private static final BigDecimal LARGEST = BigDecimal.valueOf(Long.MAX_VALUE);

  private Converters() {}

  /** A positive whole number, such as {@code 4096} or {@code 4K}. */
  public static final class Count implements ITypeConverter<Long> {
    @Override
    public Long convert(String text) {
      return count(text, 1);
    }
  }

  /** A {@link Count}, or 0. */
  public static final class CountOrZero implements ITypeConverter<Long> {
    @Override
    public Long convert(String text) {
      return count(text, 0);
    }
  }

  /** A {@link Count} that fits an {@code int}. */
  public static final class SmallCount implements ITypeConverter<Integer> {
    @Override
    public Integer convert(String text) {
      long count = count(text, 1);
      if (count > Integer.MAX_VALUE) {
        throw refusal(text, "is too large. Give less than 2G");
      }
      return (int) count;
    }
  }

  /** A number of bytes, such as {@code 1.5G} or {@code 512MiB}. */
  public static final class Bytes implements ITypeConverter<Long> {
    @Override
    public Long convert(String text) {
      String rule = "is not a positive size. Give one such as 512M or 1.5G";
      long bytes = size(text, rule).longValue();
      if (bytes < 1) {
        throw refusal(text, rule);
      }
      return bytes;
    }
  }

  /** A positive number of seconds. */
  public static final class Seconds implements ITypeConverter<Duration> {
    @Override
    public Duration convert(String text) {
      double seconds = new Real().convert(text);
      if (seconds <= 0) {
        throw refusal(text, "is not a positive time. Give seconds, such as 30");
      }
      return Duration.ofNanos((long) Math.ceil(Math.min(seconds, 1e9) * 1e9));
    }
  }

  /** A decimal number, which cannot be NaN. */
  public static final class Real implements ITypeConverter<Double> {
    @Override
    public Double convert(String text) {
      try {
        return new BigDecimal(text).doubleValue();
      } catch (NumberFormatException _) {
        throw refusal(text, "is not a finite number. Give one such as 30, 0.125 or 1e-3");
      }
    }
  }

  /** How far a query sees to each side, or {@link AttentionOptions#UNBOUNDED}. */
  public record Window(long left, long right) {
    static Window parse(String text) {
      String[] sides = text.split(",", -1);
      try {
        if (sides.length == 2) {
          return new Window(side(sides[0].strip()), side(sides[1].strip()));
        }
      } catch (TypeConversionException _) {
        // The message below covers both sides.
      }
      throw refusal(
          text, "is not LEFT,RIGHT. Give two counts, such as 1023,0, with -1 for no bound");
    }

    private static long side(String text) {
      return text.equals("-1") ? AttentionOptions.UNBOUNDED : count(text, 0);
    }
  }

  /** A {@link Window}, such as {@code 1023,0} or {@code -1,3}. */
  public static final class Sides implements ITypeConverter<Window> {
    @Override
    public Window convert(String text) {
      return Window.parse(text);
    }
  }

  /** One of some constants, by its name in any case. It also lists the names, for the help. */
  public abstract static class Choice<E extends Enum<E>>
      implements ITypeConverter<E>, Iterable<String> {
    private final List<E> choices;

    public Choice(List<E> choices) {
      this.choices = choices;
    }

    @Override
    public E convert(String text) {
      return choices.stream()
          .filter(choice -> choice.name().equalsIgnoreCase(text))
          .findFirst()
          .orElseThrow(
              () -> refusal(text, "is not available. Give one of " + String.join(", ", this)));
    }

    @Override
    public Iterator<String> iterator() {
      return choices.stream().map(Text::name).iterator();
    }
  }

  private static long count(String text, long least) {
    String rule = "is not a positive whole number. Give one such as 8, 4096 or 4K";
    BigDecimal size = size(text, rule);
    if (size.stripTrailingZeros().scale() > 0 || size.longValue() < least) {
      throw refusal(text, rule);
    }
    return size.longValue();
  }

  private static BigDecimal size(String text, String rule) {
    Matcher parts = SIZE.matcher(text);
    if (!parts.matches()) {
      throw refusal(text, rule);
    }
    String suffix = parts.group(2);
    int power = suffix == null ? 0 : 1 + "KMGT".indexOf(suffix.toUpperCase(Locale.ROOT));
    BigDecimal size =
        new BigDecimal(parts.group(1)).multiply(BigDecimal.valueOf(1L << (10 * power)));
    if (size.compareTo(LARGEST) > 0) {
      throw refusal(text, "is too large. Give less than 2^63");
    }
    return size;
  }

  private static TypeConversionException refusal(String text, String problem) {
    return new TypeConversionException("'" + text + "' " + problem);
  }
}
