package io.github.ulysses4j.transformer.tasks;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.transformer.Utf8File;
import java.nio.file.Path;
import java.util.List;
import java.util.SortedMap;
import java.util.random.RandomGenerator;
import java.util.stream.Collectors;

/** A text in any language, in which needles are hidden. It repeats when it runs out. */
public record Haystack(String text) {
  /** How many characters a needle may move, to land between sentences or at least words. */
  private static final int REACH = 400;

  private static final String STOPS = ".!?";
  private static final String STOPS_WITHOUT_SPACE = "\n。！？؟।॥።။។";

  /** Joins some files, or returns the built-in text if there are none. */
  public static Haystack of(List<Path> files) {
    if (files.isEmpty()) {
      return new Haystack(BuiltInText.TEXT);
    }
    String text = files.stream().map(Utf8File::read).collect(Collectors.joining("\n")).strip();
    require(
        !text.isEmpty(), "There is no text in %s. Name a file that has some.", files.getFirst());
    return new Haystack(text + "\n");
  }

  int randomStart(RandomGenerator random) {
    return boundaryNear(text, random.nextInt(text.length()), REACH) % text.length();
  }

  /**
   * Returns about {@code characters} characters from an offset, with the needles inserted.
   *
   * @param needles by depth, from 0 at the start to 1 at the end
   */
  String with(SortedMap<Double, String> needles, int start, int characters) {
    var hay = new StringBuilder();
    for (int from = start; hay.length() < characters; from = 0) {
      hay.append(text, from, from + Math.min(text.length() - from, characters - hay.length()));
    }
    if (!hay.isEmpty() && Character.isHighSurrogate(hay.charAt(hay.length() - 1))) {
      hay.setLength(hay.length() - 1);
    }

    var context = new StringBuilder();
    int copied = 0;
    for (var needle : needles.entrySet()) {
      int place = (int) Math.round(needle.getKey() * hay.length());
      int end = Math.max(copied, boundaryNear(hay, place, Math.min(REACH, hay.length() / 8)));
      context.append(hay, copied, end);
      boolean apart =
          context.isEmpty() || Character.isWhitespace(context.charAt(context.length() - 1));
      context.append(apart ? "" : " ").append(needle.getValue()).append(' ');
      copied = end;
    }
    return context.append(hay, copied, hay.length()).toString();
  }

  private static int boundaryNear(CharSequence text, int place, int reach) {
    for (boolean sentences : new boolean[] {true, false}) {
      for (int step = 0; step <= 2 * reach; step++) {
        int at = place + (step % 2 == 0 ? step / 2 : -(step + 1) / 2);
        if (at >= 0 && at <= text.length() && isBoundary(text, at, sentences)) {
          return at;
        }
      }
    }
    return Character.isLowSurrogate(text.charAt(place)) ? place - 1 : place;
  }

  private static boolean isBoundary(CharSequence text, int at, boolean ofSentences) {
    if (at == 0 || at == text.length()) {
      return true;
    }
    char last = text.charAt(at - 1);
    return STOPS_WITHOUT_SPACE.indexOf(last) >= 0
        || (last == ' ' && (!ofSentences || (at > 1 && STOPS.indexOf(text.charAt(at - 2)) >= 0)));
  }
}
