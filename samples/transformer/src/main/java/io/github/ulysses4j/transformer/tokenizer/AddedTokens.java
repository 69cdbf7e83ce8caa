package io.github.ulysses4j.transformer.tokenizer;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A tokenizer's added tokens, which are matched in a text before it is split. The tokenizers
 * library assigns their ids: a token's id in the vocabulary, or else the next free one.
 */
final class AddedTokens {
  static final String EXTRA = "extra_special_tokens";
  static final String OLDER_EXTRA = "additional_special_tokens";
  private static final List<String> ROLES =
      Stream.of("bos", "eos", "unk", "sep", "pad", "cls", "mask").map(r -> r + "_token").toList();

  private final JsonObject settings;
  private final Map<String, Token> byText = new LinkedHashMap<>();

  record Token(
      String text,
      boolean singleWord,
      boolean stripsLeft,
      boolean stripsRight,
      boolean normalized,
      boolean special) {
    static Token plain(String text, boolean special) {
      return new Token(text, false, false, false, !special, special);
    }

    /** Reads a token from a string, or from an object that also gives its flags. */
    static Token of(@Nullable Object value, boolean special) {
      if (value instanceof Token token) {
        return token;
      }
      if (value instanceof String text) {
        return plain(text, special);
      }
      if (!(value instanceof Map<?, ?> fields)) {
        throw new Refusal(
            "The tokenizer's files list %s as a token, but a token is a string or an object. Mend it.",
            JsonObject.show(value));
      }
      var json = new JsonObject("a token of the tokenizer's files", fields);
      boolean isSpecial = special || json.flag("special", false);
      return new Token(
          json.text("content"),
          json.flag("single_word", false),
          json.flag("lstrip", false),
          json.flag("rstrip", false),
          json.flag("normalized", !isSpecial),
          isSpecial);
    }

    Token asSpecial() {
      return new Token(text, singleWord, stripsLeft, stripsRight, normalized, true);
    }

    Map<String, Object> json() {
      return Map.of(
          "id", 0,
          "content", text,
          "single_word", singleWord,
          "lstrip", stripsLeft,
          "rstrip", stripsRight,
          "normalized", normalized,
          "special", special);
    }
  }

  /** Starts with the tokens that the tokenizer has before its settings are applied. */
  AddedTokens(JsonObject settings, Collection<Token> first) {
    this.settings = settings;
    first.forEach(this::put);
  }

  static @Nullable String textOf(@Nullable Object token) {
    return token == null ? null : Token.of(token, true).text();
  }

  /** Returns the token of an entry in {@code added_tokens.json}, which gives no flags. */
  static Token withoutFlags(String text, JsonObject settings) {
    Stream<?> special =
        Stream.concat(ROLES.stream().map(settings::get), listOf(settings, EXTRA).stream());
    return Token.plain(text, special.anyMatch(token -> text.equals(textOf(token))));
  }

  /**
   * Adds the listed tokens, and then the special tokens of the settings that are still missing.
   *
   * @param resetsFlags whether special tokens are reset to the default flags, as Qwen2's are
   */
  void add(Collection<Token> listed, boolean resetsFlags) {
    List<Token> named = named();
    for (Token token : listed) {
      put(
          named.stream().anyMatch(it -> it.text().equals(token.text()))
              ? token.asSpecial()
              : token);
    }
    Set<String> known = Set.copyOf(byText.keySet());
    List<?> extra = listOf(settings, settings.get(EXTRA) instanceof List ? EXTRA : OLDER_EXTRA);
    for (Token token :
        Stream.concat(named.stream(), specialTokens(extra).stream()).distinct().toList()) {
      if (resetsFlags) {
        put(Token.plain(token.text(), true));
      } else if (!known.contains(token.text())) {
        put(token);
      }
    }
  }

  /** Returns the tokens with a role, such as bos_token, in the order in which they get new ids. */
  private List<Token> named() {
    var values = new ArrayList<@Nullable Object>();
    ROLES.forEach(role -> values.add(settings.get(role)));
    settings
        .fields()
        .forEach(
            (name, value) -> {
              if (name.endsWith("_token") && (value instanceof String || value instanceof Map)) {
                values.add(value);
              }
            });
    if (settings.get(EXTRA) instanceof Map<?, ?> byRole) {
      values.addAll(byRole.values());
    }
    return specialTokens(values);
  }

  private static List<?> listOf(JsonObject settings, String name) {
    return settings.get(name) instanceof List<?> values ? values : List.of();
  }

  private static List<Token> specialTokens(List<?> values) {
    return values.stream().filter(Objects::nonNull).map(value -> Token.of(value, true)).toList();
  }

  /** A token that is added again keeps its place in the order, and stays special if it was. */
  private void put(Token token) {
    byText.merge(token.text(), token, (old, _) -> old.special() ? token.asSpecial() : token);
  }

  /** Returns the ids of a vocabulary and of these tokens, as the library will number them. */
  JsonObject addedTo(JsonObject vocabulary) {
    Map<String, @Nullable Object> ids = vocabulary.fields();
    for (String text : byText.keySet()) {
      if (!text.isEmpty()) {
        ids.putIfAbsent(text, ids.size());
      }
    }
    return new JsonObject("the tokenizer's vocabulary", ids);
  }

  List<Map<String, Object>> json() {
    return byText.values().stream().map(Token::json).toList();
  }
}
