package io.github.ulysses4j.transformer.tasks;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.transformer.tasks.PromptTemplates.Kind;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Random;
import java.util.SortedMap;
import java.util.SplittableRandom;
import java.util.TreeMap;
import java.util.function.IntFunction;
import java.util.stream.Collectors;

/** Retrieval tasks like RULER's: find a few sentences (needles) in a long text (the haystack). */
public enum GeneratedTask {
  /** Find the code of the only key. */
  NEEDLE,
  /** Find the code of one key among four. */
  MULTIKEY,
  /** Find the variables of one chain of assignments, and ignore a second chain. */
  VARIABLES;

  static final int KEYS = 4;

  private static final int CHAIN = 4;
  private static final int NAME_LETTERS = 5;

  /** A prompt may be shorter than the requested length by 1/256 of that length. */
  private static final int TOLERANCE = 256;

  /** What a task is made from. */
  public record Source(Haystack haystack, PromptTemplates templates, Tokenizer tokenizer) {}

  /**
   * One prompt.
   *
   * @param answers the strings that a correct reply contains
   * @param reply the tokens of such a reply
   */
  @SuppressWarnings("ArrayRecordComponent") // a million tokens are too many to box
  public record Sample(int[] prompt, List<String> answers, int[] reply) {}

  private record Puzzle(
      SortedMap<Double, String> needles,
      Kind prompt,
      Map<String, String> slots,
      List<String> answers) {}

  /** Returns the task's name on the command line. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }

  /** Returns whether one needle has the answer, so that a sample has a depth. */
  public boolean hasDepth() {
    return this != VARIABLES;
  }

  /**
   * Makes a sample whose prompt and reply nearly fill {@code length} tokens. The sample is longer
   * if it does not fit even without a haystack. Its keys and answers depend only on the seed.
   *
   * @param depth where the answer's needle goes, from 0 at the start to 1 at the end
   */
  public Sample sample(Source source, int length, double depth, long seed) {
    var random = new Random(new SplittableRandom(seed).nextLong());
    Puzzle puzzle =
        this == VARIABLES
            ? chains(source.templates(), random)
            : needles(source.templates(), depth, random);
    int start = source.haystack().randomStart(random);
    IntFunction<String> text =
        characters -> {
          var slots = new HashMap<>(puzzle.slots());
          slots.put("context", source.haystack().with(puzzle.needles(), start, characters));
          return source.templates().fill(puzzle.prompt(), slots);
        };
    Tokenizer tokenizer = source.tokenizer();
    String where = "a prompt of the task " + this;
    int[] reply =
        tokenizer.encode(text.apply(0), " " + String.join(" ", puzzle.answers()) + ".", where);
    IntFunction<int[]> prompt = characters -> tokenizer.encodePrompt(text.apply(characters), where);
    return new Sample(longest(prompt, length - reply.length), puzzle.answers(), reply);
  }

  /**
   * Returns a prompt that nearly fills the room. Tokens are about linear in the haystack's
   * characters, so the search interpolates.
   */
  private static int[] longest(IntFunction<int[]> prompt, int room) {
    int[] best = prompt.apply(0);
    int bare = best.length;
    long fits = 0;
    long tooMany = 64L * Math.min(room, 1 << 24);
    long guess = (long) room - bare;
    while (room - best.length > room / TOLERANCE && tooMany - fits > 1) {
      guess = Math.clamp(guess, fits + 1, tooMany - 1);
      int[] ids = prompt.apply((int) guess);
      if (ids.length <= room) {
        best = ids;
        fits = guess;
      } else {
        tooMany = guess;
      }
      double aim = room - bare - room / (2.0 * TOLERANCE);
      long next = Math.round((double) guess * aim / Math.max(1, ids.length - bare));
      guess = next > fits && next < tooMany ? next : (fits + tooMany) / 2;
    }
    require(
        best.length >= room / 2,
        "The haystack gives too few tokens to fill %d. Give a text that the tokenizer keeps.",
        room);
    return best;
  }

  private Puzzle needles(PromptTemplates templates, double depth, Random random) {
    var keys = new ArrayList<>(templates.keys());
    Collections.shuffle(keys, random);
    List<String> codes = codes(this == NEEDLE ? 1 : KEYS, random);
    var needles = new TreeMap<Double, String>();
    for (int i = codes.size() - 1; i >= 0; i--) {
      needles.put(
          i == 0 ? depth : random.nextDouble(),
          templates.fill(Kind.NEEDLE, Map.of("key", keys.get(i), "value", codes.get(i))));
    }
    return new Puzzle(
        needles, Kind.NEEDLE_PROMPT, Map.of("key", keys.getFirst()), codes.subList(0, 1));
  }

  private static Puzzle chains(PromptTemplates templates, Random random) {
    List<String> codes = codes(2, random);
    var names = new ArrayList<String>();
    while (names.size() < 2 * CHAIN) {
      String name =
          random
              .ints(NAME_LETTERS, 'A', 'Z' + 1)
              .mapToObj(Character::toString)
              .collect(Collectors.joining());
      if (!names.contains(name)) {
        names.add(name);
      }
    }
    var needles = new TreeMap<Double, String>();
    for (int chain = 0; chain < 2; chain++) {
      double[] depths = random.doubles(CHAIN).sorted().toArray();
      for (int link = 0; link < CHAIN; link++) {
        int index = chain * CHAIN + link;
        String value = link == 0 ? codes.get(chain) : names.get(index - 1);
        needles.put(
            depths[link],
            templates.fill(Kind.ASSIGNMENT, Map.of("name", names.get(index), "value", value)));
      }
    }
    return new Puzzle(
        needles,
        Kind.VARIABLES_PROMPT,
        Map.of("value", codes.getFirst()),
        List.copyOf(names.subList(0, CHAIN)));
  }

  /** Returns different numbers of six digits. */
  private static List<String> codes(int count, Random random) {
    return random
        .ints(100_000, 1_000_000)
        .distinct()
        .limit(count)
        .mapToObj(String::valueOf)
        .toList();
  }
}
