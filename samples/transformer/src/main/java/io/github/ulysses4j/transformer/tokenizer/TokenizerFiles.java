package io.github.ulysses4j.transformer.tokenizer;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.SmallFiles;
import io.github.ulysses4j.transformer.Utf8File;
import io.github.ulysses4j.transformer.tokenizer.AddedTokens.Token;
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
 * @param config the model's {@code config.json}, which helps to decide the tokenizer's class
 */
public record TokenizerFiles(Path folder, Map<String, @Nullable Object> config) {
  private static final String TOKENIZER_JSON = "tokenizer.json";
  private static final String SETTINGS = "tokenizer_config.json";
  private static final String SENTENCEPIECE = "tokenizer.model";
  private static final String VOCABULARY = "vocab.json";
  private static final String MERGES = "merges.txt";
  private static final String LISTED = "added_tokens_decoder";
  private static final int MAX_FILE_MIB = 256;

  /** Returns whether the folder has a file with a vocabulary. */
  public boolean exist() {
    return has(TOKENIZER_JSON) || has(SENTENCEPIECE) || (has(VOCABULARY) && has(MERGES));
  }

  /** Returns false if the vocabulary is in a {@code tokenizer.model} that would be refused. */
  public boolean areOfReadableKind() {
    try {
      if (usesSentencePiece()) {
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
        has(TOKENIZER_JSON)
            ? addedTokensOf(readTokenizerJson())
            : usesSentencePiece() && areOfReadableKind()
                ? readSentencePiece().addedTokens()
                : Map.of();
    Token token = tokens.get((long) id);
    return token != null && token.text().equals(text);
  }

  /** Returns the file that has the vocabulary. */
  Path vocabularyFile() {
    return folder.resolve(
        has(TOKENIZER_JSON) ? TOKENIZER_JSON : has(SENTENCEPIECE) ? SENTENCEPIECE : VOCABULARY);
  }

  private boolean usesSentencePiece() {
    return vocabularyFile().endsWith(SENTENCEPIECE);
  }

  /** Returns one {@code tokenizer.json} that has the effect of all the files. */
  byte[] combine() {
    if (usesSentencePiece()) {
      return combineSentencePiece(readSentencePiece());
    }
    JsonObject file =
        has(TOKENIZER_JSON) || !exist() ? readTokenizerJson() : readVocabularyAndMerges();
    JsonObject given = read(SETTINGS);
    TokenizerClass type = classOf(file, given);
    return combine(file, complete(given, type.specialTokens()), type);
  }

  private byte[] combineSentencePiece(SentencePieceModel model) {
    JsonObject given = read(SETTINGS);
    TokenizerClass type = TokenizerClass.of(given, new JsonObject("config.json", config));
    require(
        !type.isByteLevel(),
        "%s has a vocabulary of characters, which a GPT2 or Qwen2 tokenizer cannot read. Add %s.",
        vocabularyFile(),
        TOKENIZER_JSON);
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
    if (usesSentencePiece() || type == TokenizerClass.CODE_LLAMA) {
      boolean starts =
          !usesSentencePiece() || settings.flag("add_bos_token", type == TokenizerClass.CODE_LLAMA);
      boolean ends = usesSentencePiece() && settings.flag("add_eos_token", false);
      JsonObject ids = tokens.addedTo(file.object("model").object("vocab"));
      json.put("post_processor", TokenizerClass.framing(settings, starts, ends, ids));
    }
    return JsonObject.format(json);
  }

  /**
   * A byte-level class cannot read a vocabulary of characters, nor the reverse: {@code
   * transformers} then loses every space. In that case {@code tokenizer.json} is used as it is.
   */
  private TokenizerClass classOf(JsonObject file, JsonObject settings) {
    TokenizerClass named = TokenizerClass.of(settings, new JsonObject("config.json", config));
    if (!has(TOKENIZER_JSON)) {
      require(
          named.isByteLevel(),
          "%s and %s in %s need a tokenizer_class of GPT2Tokenizer or Qwen2Tokenizer. Add %s.",
          VOCABULARY,
          MERGES,
          folder,
          TOKENIZER_JSON);
      return named;
    }
    boolean isByteLevel =
        (file.get("pre_tokenizer") + " " + file.get("decoder")).contains("ByteLevel");
    boolean suits = file.object("model").has("merges") && named.isByteLevel() == isByteLevel;
    return suits ? named : TokenizerClass.PLAIN;
  }

  /** Adds the default tokens, and special_tokens_map.json, which older folders use. */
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
        "only %s is read. Copy the newest of them there, and remove the setting"
            .formatted(TOKENIZER_JSON));
    // Mistral's corrected pattern tells upper from lower case.
    settings.check(
        !settings.flag("fix_mistral_regex", false)
            || (config.get("transformers_version") != null
                && !"mistral".equals(config.get("model_type")))
            || String.valueOf(file.get("pre_tokenizer")).contains("\\p{Lu}"),
        "fix_mistral_regex",
        "%s lacks that correction. Load and save the tokenizer with transformers"
            .formatted(TOKENIZER_JSON));
    // With a tokenizer.json, transformers too ignores these and uses the file's post-processor.
    for (String name : List.of("add_bos_token", "add_eos_token")) {
      settings.check(
          has(TOKENIZER_JSON) || usesSentencePiece() || !settings.flag(name, false),
          name,
          "only a %s can add tokens. Load and save the tokenizer with transformers"
              .formatted(TOKENIZER_JSON));
    }
  }

  /** Returns the added tokens whose ids the folder gives, in the order of their ids. */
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
            byText.integer(text, 0, Integer.MAX_VALUE), AddedTokens.withoutFlags(text, settings));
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

  private JsonObject readTokenizerJson() {
    return JsonObject.parse(folder.resolve(TOKENIZER_JSON).toString(), verbatim());
  }

  /** Returns {@code tokenizer.json} as it is stored. */
  byte[] verbatim() {
    return SmallFiles.read(folder.resolve(TOKENIZER_JSON), MAX_FILE_MIB);
  }

  private SentencePieceModel readSentencePiece() {
    return new SentencePieceModel(
        vocabularyFile(), SmallFiles.read(vocabularyFile(), MAX_FILE_MIB));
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
