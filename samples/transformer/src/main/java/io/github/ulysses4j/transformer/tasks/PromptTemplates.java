package io.github.ulysses4j.transformer.tasks;

import io.github.ulysses4j.transformer.JsonObject;
import java.nio.file.Path;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** The wording of the tasks' prompts. A user's file can replace any template, in any language. */
public final class PromptTemplates {
  /** One template. A replacement must have the same slots, such as {key}, as the default. */
  public enum Kind {
    NEEDLE("needle", "The code for {key} is {value}."),
    NEEDLE_PROMPT("needlePrompt", "{context}\nWhich code goes with {key}? The code for {key} is"),
    ASSIGNMENT("assignment", "Let {name} = {value}."),
    VARIABLES_PROMPT(
        "variablesPrompt",
        "{context}\nWhich variables equal {value}? The variables that equal {value} are"),
    QUESTION_PROMPT(
        "questionPrompt",
        "{context}\n\nReply briefly, from the text above.\nQuestion: {question}\nAnswer:"),
    CHOICE_PROMPT(
        "choicePrompt",
        "{context}\n\nQuestion: {question}\n{choices}\nReply with one letter.\nAnswer:");

    private final String field;
    private final String defaultText;

    Kind(String field, String defaultText) {
      this.field = field;
      this.defaultText = defaultText;
    }
  }

  private static final int MAX_TEMPLATE_CHARS = 16384;
  private static final int MAX_KEY_CHARS = 256;
  private static final Pattern SLOT = Pattern.compile("\\{([a-z]+)}");
  private static final List<String> KEYS =
      List.of(
          ("amber badger cedar delta ember falcon garnet heather iris juniper kestrel lantern maple"
                  + " nutmeg otter pebble quince raven saffron thistle umber violet walnut yarrow")
              .split(" ", -1));

  private final Map<Kind, String> texts = new HashMap<>();
  private final List<String> keys;

  private PromptTemplates(JsonObject json) {
    for (Kind kind : Kind.values()) {
      String text = json.has(kind.field) ? json.text(kind.field) : kind.defaultText;
      List<String> slots = slotsIn(kind.defaultText).stream().distinct().toList();
      List<String> found = slotsIn(text);
      json.check(
          found.containsAll(slots) && slots.containsAll(found),
          kind.field,
          "it needs the slots {%s}, and no others".formatted(String.join("}, {", slots)));
      json.check(
          text.length() <= MAX_TEMPLATE_CHARS && Collections.frequency(found, "context") <= 1,
          kind.field,
          "it may have %d characters, and {context} once".formatted(MAX_TEMPLATE_CHARS));
      texts.put(kind, text);
    }
    List<?> given = json.has("keys") ? json.list("keys") : KEYS;
    keys = given.stream().map(String::valueOf).distinct().toList();
    json.check(
        keys.size() >= GeneratedTask.KEYS && given.stream().allMatch(PromptTemplates::isKey),
        "keys",
        "it needs at least %d different words, of up to %d characters"
            .formatted(GeneratedTask.KEYS, MAX_KEY_CHARS));
    for (String name : json.unreadFields()) {
      throw json.refusal(
          name,
          "there is no such template. Use keys, "
              + String.join(", ", List.of(Kind.values()).stream().map(k -> k.field).toList()));
    }
  }

  private static boolean isKey(@Nullable Object key) {
    return key instanceof String word && !word.isBlank() && word.length() <= MAX_KEY_CHARS;
  }

  private static List<String> slotsIn(String text) {
    return SLOT.matcher(text).results().map(slot -> slot.group(1)).toList();
  }

  /** Returns the built-in English templates. */
  public static PromptTemplates builtIn() {
    return new PromptTemplates(new JsonObject("the built-in templates", Map.of()));
  }

  /** Reads a JSON object of replacements. */
  public static PromptTemplates read(Path file) {
    return new PromptTemplates(JsonObject.read(file));
  }

  /** Fills a text's slots. Braces in the values stay as they are. */
  public String fill(Kind kind, Map<String, String> values) {
    return SLOT.matcher(Objects.requireNonNull(texts.get(kind)))
        .replaceAll(
            slot -> Matcher.quoteReplacement(Objects.requireNonNull(values.get(slot.group(1)))));
  }

  List<String> keys() {
    return keys;
  }
}
