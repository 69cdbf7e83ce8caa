package io.github.ulysses4j.transformer.eval;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.regex.MatchResult;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** How a reply is scored against one correct answer, by the rules of LongBench and ∞Bench. */
enum AnswerMetric {
  /** F1 over words, in lower case, without ASCII punctuation and English articles. */
  WORDS,
  /** F1 over characters, without spaces and ASCII or Chinese punctuation. */
  CHARACTERS,
  /** Whether the reply picks the answer's letter. */
  LETTER,
  /** Whether the reply's first number is the answer. */
  FIRST_NUMBER,
  /** The fraction of the reply's numbers that equal the answer's first number. */
  NUMBERS,
  /** Whether the answer is one of the reply's words. */
  WORD,
  /** As {@link #WORD}, for an answer in capitals and a reply in any case. */
  NAME;

  private static final Pattern PUNCTUATION = Pattern.compile("\\p{Punct}");
  private static final Pattern CHINESE_PUNCTUATION =
      Pattern.compile("[！-／：-＠［-｀｛-､。、〃》-】〔-〟〰〾〿–—‘’‛“”„‟…‧﹏&&[^．]]");
  private static final Pattern ARTICLE = Pattern.compile("(?U)\\b(?:an?|the)\\b");
  private static final Pattern TOKEN = Pattern.compile("(?U)\\S+");
  private static final Pattern CHARACTER = Pattern.compile("(?U)\\S");
  private static final Pattern BARE_WORD = Pattern.compile("(?U)[^\\s:\"'.,?!{}]+");
  private static final Pattern DIGITS = Pattern.compile("[0-9]+");
  private static final Pattern DECLARED =
      Pattern.compile("(?i:answer is:?|answer:|option is:?)[\\s*(\"']*([A-D])\\b");
  private static final Pattern ANY_LETTER =
      Pattern.compile("(?<![\\p{IsLatin}0-9])[A-D](?![\\p{IsLatin}0-9])");

  boolean isF1() {
    return this == WORDS || this == CHARACTERS;
  }

  double score(String reply, String answer) {
    return switch (this) {
      case WORDS -> f1(words(reply), words(answer));
      case CHARACTERS -> f1(characters(reply), characters(answer));
      case LETTER -> letterOf(reply).equals(answer) ? 1 : 0;
      case FIRST_NUMBER -> all(DIGITS, reply).indexOf(answer) == 0 ? 1 : 0;
      case NUMBERS -> {
        List<String> right = all(DIGITS, answer);
        yield all(DIGITS, reply).stream()
            .mapToInt(n -> right.indexOf(n) == 0 ? 1 : 0)
            .average()
            .orElse(0);
      }
      case WORD -> all(BARE_WORD, reply).contains(answer) ? 1 : 0;
      case NAME -> WORD.score(reply.toUpperCase(Locale.ROOT), answer);
    };
  }

  private static String letterOf(String reply) {
    Matcher declared = DECLARED.matcher(reply);
    return declared.find()
        ? declared.group(1)
        : all(ANY_LETTER, reply).stream().findFirst().orElse("");
  }

  private static String bare(String text) {
    return PUNCTUATION.matcher(text.toLowerCase(Locale.ROOT)).replaceAll("");
  }

  private static List<String> words(String text) {
    return all(TOKEN, ARTICLE.matcher(bare(text)).replaceAll(" "));
  }

  private static List<String> characters(String text) {
    return all(CHARACTER, CHINESE_PUNCTUATION.matcher(bare(text)).replaceAll(""));
  }

  private static List<String> all(Pattern pattern, String text) {
    return pattern.matcher(text).results().map(MatchResult::group).toList();
  }

  private static double f1(List<String> reply, List<String> answer) {
    var unmatched = new ArrayList<>(answer);
    int shared = 0;
    for (String token : reply) {
      shared += unmatched.remove(token) ? 1 : 0;
    }
    return shared == 0 ? 0 : 2.0 * shared / (reply.size() + answer.size());
  }
}
