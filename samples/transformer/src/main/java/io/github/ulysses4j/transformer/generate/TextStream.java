package io.github.ulysses4j.transformer.generate;

import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/**
 * Turns tokens into text as they come. A token's text can depend on those before it, as a leading
 * space does, and a character can span several. So it decodes a short window twice, with and
 * without the new tokens, and holds them back while the difference ends in a broken character.
 */
public final class TextStream {
  private static final int CONTEXT = 8;
  private static final String BROKEN = "\ufffd";

  /** Held-back tokens are decoded again only after growing by 1/16, which keeps time linear. */
  private static final int GROWTH = 16;

  private final Tokenizer tokenizer;
  private final List<Integer> window = new ArrayList<>();
  private final StringBuilder text = new StringBuilder();
  private int shown;
  private int nextTry;

  /** Starts after a prompt, whose text is not shown. */
  public TextStream(Tokenizer tokenizer, int[] prompt) {
    this.tokenizer = tokenizer;
    int start = Math.max(0, prompt.length - CONTEXT);
    Arrays.stream(prompt, start, prompt.length).forEach(window::add);
    while (!window.isEmpty() && decode(window.size()).startsWith(BROKEN)) {
      window.removeFirst();
    }
    shown = window.size();
  }

  /** Takes a token, and returns what can be shown now. */
  public String add(int id) {
    window.add(id);
    int held = window.size() - shown;
    if (held < nextTry) {
      return "";
    }
    nextTry = held + held / GROWTH;
    return decode(window.size()).endsWith(BROKEN) ? "" : flush();
  }

  /** Returns what was held back. */
  public String flush() {
    String before = decode(shown);
    String all = decode(window.size());
    String added =
        all.startsWith(before)
            ? all.substring(before.length())
            : tokenizer.decode(window.subList(shown, window.size()));
    if (!added.isEmpty()) {
      window.subList(0, shown).clear();
    }
    shown = window.size();
    nextTry = 0;
    text.append(added);
    return added;
  }

  /** Returns all that has been shown. */
  public String text() {
    return text.toString();
  }

  private String decode(int count) {
    return tokenizer.decode(window.subList(0, count));
  }
}
