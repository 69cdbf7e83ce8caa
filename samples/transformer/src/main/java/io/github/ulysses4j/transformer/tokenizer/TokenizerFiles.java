package io.github.ulysses4j.transformer.tokenizer;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.data.Utf8File;
import io.github.ulysses4j.transformer.tokenizer.AddedTokens.Token;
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
  private static final String PIECES = "tokenizer.model";
  private static final String VOCABULARY = "vocab.json";
  private static final String MERGES = "merges.txt";
  private static final String LISTED = "added_tokens_decoder";
  private static final long MAX_FILE_BYTES = 256 << 20;

  /** Returns whether the folder has a file with a vocabulary. */
  public boolean exist() {
    return has(WHOLE) || has(PIECES) || (has(VOCABULARY) && has(MERGES));
  }

  /** Returns false if the vocabulary is in a {@code tokenizer.model} that would be refused. */
  public boolean areOfReadableKind() {
    try {
      if (usesPieces()) {
        var _ = combine();
      }
      return true;
    } catch (Refusal _) {
      return false;
    }
  }

  /** Returns whether the vocabulary's file lists this text as the added token of this id. */
  public boolean hasAddedToken(int id, String text) {
    Map<Long, Token> tokens =
        has(WHOLE)
            ? addedTokensOf(readWhole())
            : usesPieces() && areOfReadableKind() ? readPieces().addedTokens() : Map.of();
    Token token = tokens.get((long) id);
    return token != null && token.text().equals(text);
  }

  /** Returns the file that has the vocabulary. */
  Path vocabularyFile() {
    return folder.resolve(has(WHOLE) ? WHOLE : has(PIECES) ? PIECES : VOCABULARY);
  }

  private boolean usesPieces() {
    return vocabularyFile().endsWith(PIECES);
  }

  /** Returns one {@code tokenizer.json} that has the effect of all the files. */
  byte[] combine() {
    if (usesPieces()) {
      return combinePieces(readPieces());
    }
    JsonObject file = has(WHOLE) || !exist() ? readWhole() : readVocabularyAndMerges();
    JsonObject given = read(SETTINGS);
    TokenizerClass type = classOf(file, given);
    return combine(file, complete(given, type.specialTokens()), type);
  }

  private byte[] combinePieces(SentencePieceModel model) {
    JsonObject given = read(SETTINGS);
    TokenizerClass type = TokenizerClass.of(given, new JsonObject("config.json", config));
    require(
        !type.isByteLevel(),
        "%s has a vocabulary of characters, which a GPT2 or Qwen2 tokenizer cannot read. Add %s.",
        vocabularyFile(),
        WHOLE);
    boolean isPlain = type == TokenizerClass.PLAIN;
    Map<String, @Nullable Object> fields =
        complete(given, isPlain ? model.specialTokens() : type.specialTokens()).fields();
    // The control and user-defined pieces are matched in a text only if no other list is given.
    if (!fields.containsKey(AddedTokens.EXTRA) || fields.get(AddedTokens.EXTRA) instanceof Map) {
      fields.put(AddedTokens.OLDER_EXTRA, List.copyOf(model.addedTokens().values()));
    }
    var settings = new JsonObject(folder.resolve(SETTINGS).toString(), fields);
    var json = model.json(isPlain ? listedTokens(Map.of(), settings) : Map.of());
    return combine(new JsonObject(vocabularyFile().toString(), json), settings, type);
  }

  private byte[] combine(JsonObject file, JsonObject settings, TokenizerClass type) {
    refuseUnsupported(file, settings);
    Map<String, @Nullable Object> json = file.fields();
    if (type != TokenizerClass.PLAIN) {
      type.rebuild(json, file.object("model"), settings);
    }
    Map<Long, Token> inFile = addedTokensOf(file);
    var tokens =
        new AddedTokens(settings, type == TokenizerClass.PLAIN ? inFile.values() : List.of());
    tokens.add(listedTokens(inFile, settings).values(), type == TokenizerClass.QWEN2);
    json.put("added_tokens", tokens.json());
    if (usesPieces() || type == TokenizerClass.CODE_LLAMA) {
      boolean starts =
          !usesPieces() || settings.flag("add_bos_token", type == TokenizerClass.CODE_LLAMA);
      boolean ends = usesPieces() && settings.flag("add_eos_token", false);
      JsonObject ids = tokens.addedTo(file.object("model").object("vocab"));
      json.put("post_processor", TokenizerClass.framing(settings, starts, ends, ids));
    }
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

  /** Adds the default tokens, and the file in which older folders name their special tokens. */
  private JsonObject complete(JsonObject given, Map<String, String> defaults) {
    Map<String, @Nullable Object> fields = new LinkedHashMap<>(defaults);
    fields.putAll(given.fields());
    if (given.mentions(AddedTokens.OLDER_EXTRA)) {
      Object older = fields.remove(AddedTokens.OLDER_EXTRA);
      fields.putIfAbsent(AddedTokens.EXTRA, older == null ? List.of() : older);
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
          has(WHOLE) || usesPieces() || !settings.flag(name, false),
          name,
          "only a %s can add tokens. Load and save the tokenizer with transformers"
              .formatted(WHOLE));
    }
  }

  /** Returns the tokens to which the folder gives ids, in the order of those. */
  private Map<Long, Token> listedTokens(Map<Long, Token> inFile, JsonObject settings) {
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
        listed.put(
            byText.whole(text, 0, Integer.MAX_VALUE), AddedTokens.withoutFlags(text, settings));
      }
      listed.putAll(inFile);
    }
    return listed;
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
    return bytesOf(folder.resolve(WHOLE));
  }

  private SentencePieceModel readPieces() {
    return new SentencePieceModel(vocabularyFile(), bytesOf(vocabularyFile()));
  }

  private static byte[] bytesOf(Path file) {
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
