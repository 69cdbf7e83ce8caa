package io.github.ulysses4j.attention.cost;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.shape.Checks;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;

/** The text form of {@link Hardware}: lines of {@code key = value}, and comments after a #. */
public final class HardwareFile {
  private static final int MAX_BYTES = 64 << 10;

  private HardwareFile() {}

  public static HardwareSpec builtIn(String name) {
    String lower = name.toLowerCase(Locale.ROOT);
    Checks.require(
        Hardware.names().contains(lower),
        "There is no hardware called '%.60s'. Give one of %s.",
        name,
        String.join(", ", Hardware.names()));
    try (InputStream in = Hardware.class.getResourceAsStream("hardware/" + lower + ".txt")) {
      return parse(lower, new String(Objects.requireNonNull(in).readAllBytes(), UTF_8));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  public static HardwareSpec read(Path file) throws IOException {
    Checks.require(
        Files.size(file) <= MAX_BYTES && Files.isRegularFile(file),
        "%s is not a regular file of at most 64 KiB. Check the path.",
        file);
    String text = new String(Files.readAllBytes(file), UTF_8);
    try {
      return parse(String.valueOf(file.getFileName()), text);
    } catch (IllegalArgumentException e) {
      throw Checks.refusal("In %s: %s", file, String.valueOf(e.getMessage()));
    }
  }

  private static HardwareSpec parse(String fileName, String text) {
    Map<String, String> entries = entries(text.startsWith("\uFEFF") ? text.substring(1) : text);
    String name = Objects.requireNonNullElse(entries.remove("name"), fileName);
    String baseName = entries.remove("base");
    Map<HardwareKey, Double> figures = HardwareKey.defaults();
    if (baseName != null) {
      HardwareSpec base = builtIn(baseName);
      figures.putAll(base.figures());
    }
    entries.forEach(
        (key, value) -> {
          HardwareKey figure = HardwareKey.of(key);
          figures.put(figure, figure.checked(number(figure, value)));
        });
    List<String> missing =
        Arrays.stream(HardwareKey.values())
            .filter(figure -> !figures.containsKey(figure))
            .map(figure -> figure.key)
            .toList();
    Checks.require(
        missing.isEmpty(),
        "There is no value for %s. Give each, or start from other figures with 'base = h100'.",
        String.join(", ", missing));
    return new HardwareSpec(name, figures);
  }

  private static Map<String, String> entries(String text) {
    var entries = new LinkedHashMap<String, String>();
    List<String> lines = text.lines().toList();
    for (int i = 0; i < lines.size(); i++) {
      String line = lines.get(i).split("#", 2)[0].replace('\u00a0', ' ').strip();
      if (!line.isEmpty()) {
        String[] sides = line.split("=", 2);
        Checks.require(
            sides.length == 2,
            "Line %d is '%.60s', but it must be 'key = value', in UTF-8. Start a comment with #.",
            i + 1,
            line);
        Checks.require(
            entries.put(sides[0].strip(), sides[1].strip()) == null,
            "Line %d gives %.60s a second time. Keep one.",
            i + 1,
            sides[0].strip());
      }
    }
    return entries;
  }

  private static double number(HardwareKey figure, String text) {
    try {
      return new BigDecimal(text).doubleValue();
    } catch (NumberFormatException _) {
      throw Checks.refusal(
          "%s is '%.60s', but it must be a plain number: %s.", figure.key, text, figure.unit.rule);
    }
  }

  public static String format(HardwareSpec hardware) {
    var text = new StringBuilder("name = " + hardware.name() + "\n");
    for (HardwareKey figure : HardwareKey.values()) {
      BigDecimal value = BigDecimal.valueOf(hardware.get(figure)).stripTrailingZeros();
      text.append(figure.key).append(" = ").append(value.toPlainString()).append('\n');
    }
    return text.toString();
  }
}
