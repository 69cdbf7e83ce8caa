package io.github.ulysses4j.transformer.data;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.data.AddedTokens.Token;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * A folder's tokenizer files, which it combines as {@code AutoTokenizer} of {@code transformers}
 * 5.17 does.
 *
 * @param config the model's {@code config.json}, which has a say in the tokenizer's class
 */
public record TokenizerFiles(Path folder, Map<String, @Nullable Object> config) {
  private static final String WHOLE = "tokenizer.json";
  private static final String SETTINGS = "tokenizer_config.json";
  private static final String VOCABULARY = "vocab.json";
  private static final String MERGES = "merges.txt";
  private static final String LISTED = "added_tokens_decoder";
  private static final long MAX_FILE_BYTES = 256 << 20;

  /** Returns whether the folder has a vocabulary in a form that can be read. */
  public boolean exist() {
    return has(WHOLE) || (has(VOCABULARY) && has(MERGES));
  }

  /** Returns whether {@code tokenizer.json} lists this text as the added token of this id. */
  public boolean hasAddedToken(int id, String text) {
    Token token = has(WHOLE) ? addedTokensOf(readWhole()).get((long) id) : null;
    return token != null && token.text().equals(text);
  }

  /** Returns the file that has the vocabulary. */
  Path vocabularyFile() {
    return folder.resolve(has(WHOLE) ? WHOLE : VOCABULARY);
  }

  /** Returns one {@code tokenizer.json} that has the effect of all the files. */
  byte[] combine() {
    JsonObject file = has(WHOLE) || !exist() ? readWhole() : readVocabularyAndMerges();
    JsonObject given = read(SETTINGS);
    TokenizerClass type = classOf(file, given);
    JsonObject settings = complete(given, type);
    refuseUnsupported(file, settings);

    Map<String, @Nullable Object> json = file.fields();
    if (type != TokenizerClass.PLAIN) {
      type.rebuild(json, file.object("model"), settings);
    }
    json.put("added_tokens", addedTokens(file, settings, type).json());
    return JsonObject.format(json);
  }

  /**
   * A class that spells bytes cannot read a vocabulary of characters, nor the other way round:
   * {@code transformers} then loses every space. Such a file is used as it is.
   */
  private TokenizerClass classOf(JsonObject file, JsonObject settings) {
    TokenizerClass named = TokenizerClass.of(settings, new JsonObject("config.json", config));
    if (!has(WHOLE)) {
      require(
          named.isByteLevel(),
          "%s and %s in %s need a tokenizer_class of GPT2Tokenizer or Qwen2Tokenizer. Add %s.",
          VOCABULARY,
          MERGES,
          folder,
          WHOLE);
      return named;
    }
    boolean isByteLevel =
        (file.get("pre_tokenizer") + " " + file.get("decoder")).contains("ByteLevel");
    boolean suits = file.object("model").has("merges") && named.isByteLevel() == isByteLevel;
    return suits ? named : TokenizerClass.PLAIN;
  }

  /** Adds the class's defaults, and the file in which older folders name their special tokens. */
  private JsonObject complete(JsonObject given, TokenizerClass type) {
    Map<String, @Nullable Object> fields = new LinkedHashMap<>(type.specialTokens());
    fields.putAll(given.fields());
    if (given.has(AddedTokens.OLDER_EXTRA)) {
      fields.putIfAbsent(AddedTokens.EXTRA, fields.remove(AddedTokens.OLDER_EXTRA));
    }
    if (!given.has(LISTED)) {
      fields.putAll(read("special_tokens_map.json").fields());
    }
    return new JsonObject(folder.resolve(SETTINGS).toString(), fields);
  }

  private void refuseUnsupported(JsonObject file, JsonObject settings) {
    settings.check(
        !settings.flag("split_special_tokens", false),
        "split_special_tokens",
        "a special token's text always gives that token. Remove it, or give input_ids");
    settings.check(
        !settings.has("fast_tokenizer_files"),
        "fast_tokenizer_files",
        "only %s is read. Copy the newest of them there, and remove the setting".formatted(WHOLE));
    // Mistral's corrected pattern tells upper from lower case.
    settings.check(
        !settings.flag("fix_mistral_regex", false)
            || (config.get("transformers_version") != null
                && !"mistral".equals(config.get("model_type")))
            || String.valueOf(file.get("pre_tokenizer")).contains("\\p{Lu}"),
        "fix_mistral_regex",
        "%s lacks that correction. Load and save the tokenizer with transformers".formatted(WHOLE));
    // Beside a tokenizer.json, transformers too goes by that file's post-processor alone.
    for (String name : List.of("add_bos_token", "add_eos_token")) {
      settings.check(
          has(WHOLE) || !settings.flag(name, false),
          name,
          "only a %s can add tokens. Load and save the tokenizer with transformers"
              .formatted(WHOLE));
    }
  }

  private AddedTokens addedTokens(JsonObject file, JsonObject settings, TokenizerClass type) {
    Map<Long, Token> inFile = addedTokensOf(file);
    var tokens =
        new AddedTokens(settings, type == TokenizerClass.PLAIN ? inFile.values() : List.of());
    var listed = new TreeMap<Long, Token>();
    if (settings.has(LISTED)) {
      JsonObject byId = settings.object(LISTED);
      for (String id : byId.fields().keySet()) {
        byId.check(id.matches("\\d{1,9}"), id, "each name there must be a token's id");
        listed.put(Long.valueOf(id), Token.of(byId.get(id), false));
      }
    } else {
      JsonObject byText = read("added_tokens.json");
      for (String text : byText.fields().keySet()) {
        listed.put(byText.whole(text, 0, Integer.MAX_VALUE), tokens.withoutFlags(text));
      }
      listed.putAll(inFile);
    }
    tokens.add(listed.values(), type == TokenizerClass.QWEN2);
    return tokens;
  }

  private Map<Long, Token> addedTokensOf(JsonObject file) {
    var tokens = new LinkedHashMap<Long, Token>();
    for (Object entry : file.has("added_tokens") ? file.list("added_tokens") : List.of()) {
      if (!(entry instanceof Map<?, ?> fields && fields.get("id") instanceof Number id)) {
        throw file.refusal("added_tokens", "each of them must be an object with an id");
      }
      tokens.put(id.longValue(), Token.of(entry, false));
    }
    return tokens;
  }

  private JsonObject readWhole() {
    return JsonObject.parse(folder.resolve(WHOLE).toString(), verbatim());
  }

  /** Returns {@code tokenizer.json} as it is stored. */
  byte[] verbatim() {
    Path file = folder.resolve(WHOLE);
    require(
        Files.isRegularFile(file) && file.toFile().length() <= MAX_FILE_BYTES,
        "%s is not a regular file of at most 256 MiB. Check the folder.",
        file);
    try {
      return Files.readAllBytes(file);
    } catch (IOException e) {
      throw Refusal.unreadable(file, e);
    }
  }

  private JsonObject readVocabularyAndMerges() {
    List<String> merges =
        Utf8File.read(folder.resolve(MERGES))
            .lines()
            .filter(line -> !line.startsWith("#version"))
            .toList();
    Map<String, Object> model = Map.of("vocab", read(VOCABULARY).fields(), "merges", merges);
    return new JsonObject(VOCABULARY, Map.of("version", "1.0", "model", model));
  }

  /** A file that is not there reads as an empty object. */
  private JsonObject read(String name) {
    return has(name) ? JsonObject.read(folder.resolve(name)) : new JsonObject(name, Map.of());
  }

  private boolean has(String name) {
    return Files.exists(folder.resolve(name));
  }
}
