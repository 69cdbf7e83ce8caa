package io.github.ulysses4j.cli.console;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.DType;
import java.math.BigDecimal;
import java.time.Duration;
import java.util.Arrays;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import picocli.CommandLine;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.Model.OptionSpec;
import picocli.CommandLine.TypeConversionException;

/** Parses the values of options. Suffixes count in powers of 1024, in any case. */
public final class Converters {
  private static final Pattern SIZE =
      Pattern.compile("(\\d+(?:\\.\\d+)?) ?(?:([KMGT])(?:I?B)?|B)?", Pattern.CASE_INSENSITIVE);
  private static final BigDecimal LARGEST = BigDecimal.valueOf(Long.MAX_VALUE);

  private Converters() {}

  /**
   * Sets how options are parsed by their type, in all subcommands. Unless an option names another
   * converter, a whole number is positive and may have a suffix, such as {@code 4K}; a decimal
   * number is not NaN; a duration is in seconds; and an enum is a constant's name in any case.
   */
  public static void registerAll(CommandLine commandLine) {
    commandLine
        .registerConverter(int.class, Converters::intCount)
        .registerConverter(Integer.class, Converters::intCount)
        .registerConverter(long.class, text -> count(text, 1))
        .registerConverter(Long.class, text -> count(text, 1))
        .registerConverter(double.class, Converters::number)
        .registerConverter(Double.class, Converters::number)
        .registerConverter(Duration.class, Converters::seconds)
        .registerConverter(Window.class, Window::parse)
        .registerConverter(Betas.class, Betas::parse);
    for (CommandLine command : commandLine.getSubcommands().values()) {
      for (OptionSpec option : command.getCommandSpec().options()) {
        if (option.type().isEnum()) {
          registerEnum(command, option.type());
        }
      }
    }
  }

  private static <E> void registerEnum(CommandLine command, Class<E> type) {
    List<E> constants = List.of(type.getEnumConstants());
    command.registerConverter(type, new Choice<>("one", constants, it -> Text.name((Enum<?>) it)));
  }

  /** Any {@code int}, in plain digits, for an option that checks its own range. */
  public static final class AnyInt implements ITypeConverter<Integer> {
    @Override
    public Integer convert(String text) {
      return parsed(text, Integer::valueOf, "is not an int");
    }
  }

  /** Any {@code long}, in plain digits. */
  public static final class AnyLong implements ITypeConverter<Long> {
    @Override
    public Long convert(String text) {
      return parsed(text, Long::valueOf, "is not a long");
    }
  }

  /** A whole number that may have a suffix, and may be 0. */
  public static final class CountOrZero implements ITypeConverter<Long> {
    @Override
    public Long convert(String text) {
      return count(text, 0);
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

  /** AdamW's two decay rates, such as {@code 0.9,0.95}. */
  public record Betas(double first, double second) {
    static Betas parse(String text) {
      double[] values =
          Arrays.stream(text.split(",", -1)).mapToDouble(part -> number(part.strip())).toArray();
      if (values.length != 2 || Arrays.stream(values).anyMatch(beta -> beta < 0 || beta >= 1)) {
        throw refusal(text, "is not two numbers from 0 to below 1. Give a pair such as 0.9,0.95");
      }
      return new Betas(values[0], values[1]);
    }
  }

  /** One of a list of values, by its name in any case. Iterating gives the names, for the help. */
  public static class Choice<T> implements ITypeConverter<T>, Iterable<String> {
    private final String howMany;
    private final Map<String, T> byName = new LinkedHashMap<>();

    /** A refusal tells the user to give {@code howMany} of the values: "one" or "some". */
    public Choice(String howMany, List<T> values, Function<T, String> name) {
      this.howMany = howMany;
      values.forEach(value -> byName.put(name.apply(value), value));
    }

    @Override
    public T convert(String text) {
      T value = byName.get(text.toLowerCase(Locale.ROOT));
      if (value == null) {
        throw refusal(text, "is not available. Give " + howMany + " of " + String.join(", ", this));
      }
      return value;
    }

    @Override
    public Iterator<String> iterator() {
      return byName.keySet().iterator();
    }
  }

  /** A type that the sample model computes in. */
  public static final class ModelDType extends Choice<DType> {
    ModelDType() {
      super("one", List.of(DType.F32, DType.BF16), Text::name);
    }
  }

  /** A type that attention computes in, also in PyTorch's spellings, such as bfloat16 and fp32. */
  public static final class TensorDType extends Choice<DType> {
    TensorDType() {
      super("one", List.of(DType.F32, DType.BF16, DType.F16), Text::name);
    }

    @Override
    public DType convert(String text) {
      return super.convert(text.replaceFirst("(?i)^(b?)(?:float|fp)(16|32)$", "$1f$2"));
    }
  }

  private static int intCount(String text) {
    long count = count(text, 1);
    if (count > Integer.MAX_VALUE) {
      throw refusal(text, "is too large. Give less than 2G");
    }
    return (int) count;
  }

  private static Duration seconds(String text) {
    double seconds = number(text);
    if (seconds <= 0) {
      throw refusal(text, "is not a positive time. Give seconds, such as 30");
    }
    return Duration.ofNanos((long) Math.ceil(Math.min(seconds, 1e9) * 1e9));
  }

  private static double number(String text) {
    String problem = "is not a finite number. Give one such as 30, 0.125 or 1e-3";
    return parsed(text, BigDecimal::new, problem).doubleValue();
  }

  private static <T> T parsed(String text, Function<String, T> parser, String problem) {
    try {
      return parser.apply(text);
    } catch (NumberFormatException _) {
      throw refusal(text, problem);
    }
  }

  static long count(String text, long least) {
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
