package io.github.ulysses4j.transformer.files;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.tokenizer.ByteTokenizer;
import io.github.ulysses4j.transformer.tokenizer.HfTokenizer;
import io.github.ulysses4j.transformer.tokenizer.MissingTokenizer;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import io.github.ulysses4j.transformer.tokenizer.TokenizerFiles;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/** A model's config, and the folder that may also hold its weights and its tokenizer. */
public final class ModelFolder {
  public static final String CONFIG = "config.json";
  public static final String INDEX = "model.safetensors.index.json";

  /** The tokenizer and generation files, which a checkpoint copies unchanged. */
  public static final List<String> COMPANIONS =
      List.of(
          "tokenizer.json",
          "tokenizer_config.json",
          "tokenizer.model",
          "tiktoken.model",
          "tekken.json",
          "special_tokens_map.json",
          "added_tokens.json",
          "vocab.json",
          "merges.txt",
          "chat_template.jinja",
          "generation_config.json");

  /** The subfolder of named chat templates, which a checkpoint copies too. */
  public static final String TEMPLATES = "additional_chat_templates";

  /** A field that training adds to the config: whether the model's tokens are bytes. */
  public static final String BYTE_LEVEL = "ulysses4j_byte_level";

  private static final String GENERATION = "generation_config.json";
  private static final String TIED = "tie_word_embeddings";
  private static final String END = "eos_token_id";
  private static final int DEFAULT_END = 2;
  private static final String BUILT_IN =
      """
      {"model_type": "llama", "vocab_size": 256, "hidden_size": 128, "intermediate_size": 256,
       "num_hidden_layers": 2, "num_attention_heads": 4, "tie_word_embeddings": true,
       "bos_token_id": null, "eos_token_id": null}
      """;

  private final ModelConfig config;
  private final @Nullable Path folder;
  private final List<Path> weightFiles;
  private final @Nullable TokenizerFiles tokenizerFiles;
  private final boolean isByteLevel;
  private final JsonObject generation;
  private final List<Integer> endIds;

  private ModelFolder(
      JsonObject given, @Nullable Path folder, WeightFiles weights, boolean resumes) {
    ModelConfig stated = ModelConfig.of(given);
    this.folder = folder;
    weightFiles = weights.paths();
    tokenizerFiles =
        Optional.ofNullable(folder)
            .map(it -> new TokenizerFiles(it, stated.json()))
            .filter(TokenizerFiles::exist)
            .orElse(null);
    boolean suitsBytes = weights.ofCheckpoint() || stated.vocabulary() == 256;
    isByteLevel =
        companions().keySet().stream().allMatch(GENERATION::equals)
            && (weightFiles.isEmpty() || given.flag(BYTE_LEVEL, suitsBytes))
            // An older checkpoint lacks the field, and may have lost its tokenizer files.
            && (resumes
                || given.has(BYTE_LEVEL)
                || !weights.ofCheckpoint()
                || !EmbeddingMoments.ruleOutBytes(weightFiles, stated));
    config = completed(stated, weights.ofCheckpoint());

    var settings = new JsonObject(CONFIG, config.json());
    generation = find(GENERATION).map(JsonObject::read).orElse(settings);
    List<Integer> configured = endIdsOf(settings);
    endIds =
        (generation.has(END) ? endIdsOf(generation) : configured)
            .stream()
                .filter(this::isToken)
                .sorted(Comparator.comparing(id -> configured.indexOf(id) != 0))
                .toList();
  }

  /** A small model often keeps an end token that is outside its reduced vocabulary. */
  private boolean isToken(int id) {
    return id >= 0 && id < config.vocabulary();
  }

  /** Adds the settings inferred from other files, so that a checkpoint's config is complete. */
  private ModelConfig completed(ModelConfig stated, boolean ofCheckpoint) {
    Map<String, @Nullable Object> fields = new LinkedHashMap<>(stated.json());
    fields.remove(WeightFiles.NAMED);
    fields.put(BYTE_LEVEL, isByteLevel);
    if (stated.has(ModelConfig.Feature.TIED_EMBEDDINGS)
        && StoredWeights.haveSeparateHead(weightFiles)) {
      fields.put(TIED, false);
    }
    if (!ofCheckpoint
        && !fields.containsKey(END)
        && Set.of("llama", "mistral").contains(fields.get("model_type"))
        && tokenizerFiles != null
        && tokenizerFiles.hasAddedToken(DEFAULT_END, "</s>")) {
      fields.put(END, DEFAULT_END);
    }
    return ModelConfig.of(new JsonObject(CONFIG, fields));
  }

  private static List<Integer> endIdsOf(JsonObject json) {
    if (!json.has(END)) {
      return List.of();
    }
    List<?> values =
        json.get(END) instanceof List<?> all ? all : Collections.singletonList(json.get(END));
    return json.ids(END, values, -1, "it must be a token's id, or a list of them");
  }

  /** Returns a small byte-level model, with no weights. */
  public static ModelFolder builtIn() {
    var json = JsonObject.parse("the built-in model", BUILT_IN.getBytes(UTF_8));
    return new ModelFolder(json, null, WeightFiles.NONE, false);
  }

  /** Reads a folder. Given a config file instead, reads its folder and ignores the weights. */
  public static ModelFolder open(Path path) {
    require(
        Files.exists(path),
        "There is no model at %s. Name a folder that has a config.json; nothing is downloaded.",
        path);
    if (!Files.isDirectory(path)) {
      require(!WeightFiles.holdsWeights(path), "%s holds only weights. Name its folder.", path);
      return new ModelFolder(
          JsonObject.read(path), path.toAbsolutePath().getParent(), WeightFiles.NONE, false);
    }
    return openFolder(path, false);
  }

  /** Reads a checkpoint to resume it. The run itself checks for a lost tokenizer. */
  public static ModelFolder openToResume(Path folder) {
    return openFolder(folder, true);
  }

  private static ModelFolder openFolder(Path folder, boolean resumes) {
    JsonObject json = JsonObject.read(folder.resolve(CONFIG));
    return new ModelFolder(json, folder, WeightFiles.of(folder, json), resumes);
  }

  public ModelConfig config() {
    return config;
  }

  /** Returns the weight files, or none if the model starts from random weights. */
  public List<Path> weightFiles() {
    return weightFiles;
  }

  /** Returns whether a checkpoint copies the file at this path within the folder. */
  public static boolean isCompanion(String name) {
    return COMPANIONS.contains(name) || name.matches(TEMPLATES + "/[^/\\x00]+\\.jinja");
  }

  /** Returns the files that a checkpoint copies, by their paths within the folder. */
  public Map<String, Path> companions() {
    var files = new TreeMap<String, Path>();
    COMPANIONS.forEach(name -> find(name).ifPresent(file -> files.put(name, file)));
    Optional<Path> templates = find(TEMPLATES).filter(Files::isDirectory);
    if (templates.isPresent()) {
      try (var entries = Files.newDirectoryStream(templates.get(), "?*.jinja")) {
        entries.forEach(file -> files.put(TEMPLATES + "/" + file.getFileName(), file));
      } catch (IOException e) {
        throw Refusal.unreadable(templates.get(), e);
      }
    }
    return files;
  }

  /** Returns whether the folder has a tokenizer that can be read. */
  public boolean hasTokenizer() {
    return tokenizerFiles != null && tokenizerFiles.areOfReadableKind();
  }

  /** Returns whether there is a tokenizer.json, the only file that version 1 data rules read. */
  public boolean hasTokenizerJson() {
    return find("tokenizer.json").isPresent();
  }

  /**
   * Returns a new tokenizer, which the caller closes. Text is read as bytes only if the folder has
   * no tokenizer file, and the model is untrained, was trained on bytes, or has 256 tokens.
   */
  public Tokenizer tokenizer() {
    if (tokenizerFiles != null) {
      return new HfTokenizer(tokenizerFiles, config.vocabulary(), endIds, false);
    }
    return isByteLevel || folder == null
        ? new ByteTokenizer(config.vocabulary())
        : new MissingTokenizer(folder, config.vocabulary());
  }

  /**
   * As {@link #tokenizer}, for a run that began under version 1 of the data rules. They read {@code
   * tokenizer.json} alone, or bytes without it, and take the end token from the config alone.
   */
  public Tokenizer dataRulesV1Tokenizer() {
    if (tokenizerFiles == null) {
      return tokenizer();
    }
    List<Integer> end =
        endIdsOf(new JsonObject(CONFIG, config.json())).stream()
            .limit(1)
            .filter(this::isToken)
            .toList();
    return hasTokenizerJson()
        ? new HfTokenizer(tokenizerFiles, config.vocabulary(), end, true)
        : new ByteTokenizer(config.vocabulary());
  }

  /** Returns {@code generation_config.json}, or the config if there is none. */
  public JsonObject generationSettings() {
    return generation;
  }

  /**
   * Returns the end tokens of {@code generation_config.json}, or else of the config. Training ends
   * a document with one of them, and prefers the config's first.
   */
  public Set<Integer> endIds() {
    return Set.copyOf(endIds);
  }

  private Optional<Path> find(String name) {
    return Optional.ofNullable(folder).map(it -> it.resolve(name)).filter(Files::exists);
  }
}
