package io.github.ulysses4j.transformer.tasks;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Random;
import java.util.regex.Pattern;

/**
 * The default training text and haystack: a ship's log, generated from a small grammar. Its random
 * choices cannot be learned, so the loss levels off instead of falling to zero.
 */
public final class BuiltInText {
  private static final int BYTES = 1 << 20;
  private static final Pattern SYMBOL = Pattern.compile("<(\\w+)>");

  /** Each line is a symbol and one of its expansions, or several between bars. */
  private static final String GRAMMAR =
      """
      entry <dawn> <deed> <dusk>|<dawn> <deed> <deed> <dusk>|<deed> <dusk>
      dawn At dawn the wind blew from the <side>, and the sea was <sea>.
      dawn We left <place> before sunrise, and steered <side>.
      dawn The morning was <sea>, so we rowed until noon.
      dawn A fog lay over <place>, and we waited for it to lift.
      deed The <hand> mended the <gear>, which had split in the night.
      deed We traded <count> jars of <goods> for <goods> at <place>.
      deed The <hand> saw <count> <beasts> to the <side>, and called it a good sign.
      deed Nobody could find the <gear>, and the <hand> was blamed.
      deed We counted the stores, and had <goods> for <count> days.
      dusk By evening we could see <place>.
      dusk At night the <hand> sang of home, and the sea grew <sea>.
      dusk We dropped anchor near <place>, and ate <goods>.
      side north|south|east|west
      sea calm|grey|rough|dark|bright|cold
      place the white cliffs|a low island|the river mouth|a fishing town|the narrow strait
      hand helmsman|cook|lookout|carpenter|captain|youngest rower
      gear sail|rudder|long oar|water cask|net|anchor rope
      goods oil|honey|figs|salt|barley|wine|olives
      count two|three|four|five|nine|twelve
      beasts dolphins|gulls|seals|herons
      """;

  public static final String TEXT = write();

  private BuiltInText() {}

  private static String write() {
    var rules = new HashMap<String, List<String>>();
    for (String line : GRAMMAR.lines().toList()) {
      String[] parts = line.split(" ", 2);
      rules
          .computeIfAbsent(parts[0], _ -> new ArrayList<>())
          .addAll(List.of(parts[1].split("\\|", -1)));
    }
    var random = new Random(0);
    var text = new StringBuilder();
    for (int day = 1; text.length() < BYTES; day++) {
      text.append("Day " + day + ". " + expand("entry", rules, random) + "\n");
    }
    return text.toString();
  }

  private static String expand(String symbol, Map<String, List<String>> rules, Random random) {
    List<String> choices = Objects.requireNonNull(rules.get(symbol));
    return SYMBOL
        .matcher(choices.get(random.nextInt(choices.size())))
        .replaceAll(match -> expand(match.group(1), rules, random));
  }
}
