package io.github.ulysses4j.transformer.files;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.data.Tokenizer;
import io.github.ulysses4j.transformer.model.ModelConfig;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** A model's config, and the folder that may also hold its weights and its tokenizer. */
public final class ModelFolder {
  public static final String CONFIG = "config.json";
  public static final String INDEX = "model.safetensors.index.json";

  /** The files that a trained model takes along unchanged. */
  public static final List<String> COMPANIONS =
      List.of(
          "tokenizer.json",
          "tokenizer_config.json",
          "tokenizer.model",
          "special_tokens_map.json",
          "added_tokens.json",
          "vocab.json",
          "merges.txt",
          "chat_template.jinja",
          "generation_config.json");

  private static final String SINGLE_FILE = "model.safetensors";
  private static final Pattern OTHER_WEIGHTS =
      Pattern.compile(".*\\.(safetensors|gguf|pth?|h5|msgpack)|pytorch_model.*");
  private static final String BUILT_IN =
      """
      {"model_type": "llama", "vocab_size": 256, "hidden_size": 128, "intermediate_size": 256,
       "num_hidden_layers": 2, "num_attention_heads": 4, "tie_word_embeddings": true,
       "bos_token_id": null, "eos_token_id": null}
      """;

  private final ModelConfig config;
  private final @Nullable Path folder;
  private final List<Path> weightFiles;

  private ModelFolder(ModelConfig config, @Nullable Path folder, List<Path> weightFiles) {
    this.config = config;
    this.folder = folder;
    this.weightFiles = weightFiles;
  }

  /** Returns a small byte-level model, with no weights. */
  public static ModelFolder builtIn() {
    var json = JsonObject.parse("the built-in model", BUILT_IN.getBytes(UTF_8));
    return new ModelFolder(ModelConfig.of(json), null, List.of());
  }

  /** Reads a folder. A config file stands for its folder without the weights. */
  public static ModelFolder open(Path path) {
    require(
        Files.exists(path),
        "There is no model at %s. Name a folder that has a config.json; nothing is downloaded.",
        path);
    if (!Files.isDirectory(path)) {
      require(
          !OTHER_WEIGHTS.matcher(path.toString()).matches(),
          "%s holds only weights. Name its folder.",
          path);
      Path parent = path.toAbsolutePath().getParent();
      return new ModelFolder(ModelConfig.of(JsonObject.read(path)), parent, List.of());
    }
    var config = ModelConfig.of(JsonObject.read(path.resolve(CONFIG)));
    return new ModelFolder(config, path, weightFilesOf(path));
  }

  private static List<Path> weightFilesOf(Path folder) {
    if (Files.exists(folder.resolve(SINGLE_FILE))) {
      return List.of(folder.resolve(SINGLE_FILE));
    }
    if (Files.exists(folder.resolve(INDEX))) {
      JsonObject map = JsonObject.read(folder.resolve(INDEX)).object("weight_map");
      require(!map.fields().isEmpty(), "%s lists no weights. Mend it.", folder.resolve(INDEX));
      return map.fields().keySet().stream()
          .map(name -> fileOf(map, name, folder))
          .distinct()
          .toList();
    }
    try (Stream<Path> files = Files.list(folder)) {
      Optional<Path> other =
          files
              .filter(file -> OTHER_WEIGHTS.matcher(file.getFileName().toString()).matches())
              .findAny();
      require(
          other.isEmpty(),
          "%s is there, but only %s or %s is read. Convert the weights, or name %s to start anew.",
          other.orElse(folder),
          SINGLE_FILE,
          INDEX,
          folder.resolve(CONFIG));
      return List.of();
    } catch (IOException e) {
      throw Refusal.unreadable(folder, e);
    }
  }

  private static Path fileOf(JsonObject map, String tensor, Path folder) {
    String file = map.text(tensor);
    map.check(file.matches("[^/\\\\\\x00]+"), tensor, "it must name a file of the same folder");
    return folder.resolve(map.path(tensor, file));
  }

  /** Returns the model's settings. */
  public ModelConfig config() {
    return config;
  }

  /** Returns the safetensors files, which are none for a model that starts from its config. */
  public List<Path> weightFiles() {
    return weightFiles;
  }

  /** Returns those of the {@link #COMPANIONS} that are there. */
  public List<Path> companions() {
    return COMPANIONS.stream().flatMap(name -> find(name).stream()).toList();
  }

  /** Returns whether text is read through a {@code tokenizer.json}, and not as bytes. */
  public boolean hasTokenizer() {
    return find("tokenizer.json").isPresent();
  }

  /** Returns a new tokenizer, which the caller closes. */
  public Tokenizer tokenizer() {
    return find("tokenizer.json")
        .map(file -> Tokenizer.of(file, config.vocabulary(), config.endId()))
        .orElseGet(() -> Tokenizer.ofBytes(config.vocabulary()));
  }

  /**
   * Returns the tokens that end a text: those of {@code generation_config.json}, or the config's.
   */
  public Set<Integer> endIds() {
    String name = "eos_token_id";
    JsonObject json =
        find("generation_config.json")
            .map(JsonObject::read)
            .filter(it -> it.has(name))
            .orElseGet(() -> new JsonObject(CONFIG, config.json()));
    var ids = new HashSet<Integer>();
    if (json.has(name)) {
      for (Object id :
          json.get(name) instanceof List<?> all ? all : Collections.singletonList(json.get(name))) {
        if (!(id instanceof Number number && JsonObject.isWhole(number, -1, Integer.MAX_VALUE))) {
          throw json.refusal(name, "it must be a token's id, or a list of them");
        }
        ids.add(number.intValue());
      }
    }
    return Set.copyOf(ids);
  }

  private Optional<Path> find(String name) {
    return Optional.ofNullable(folder).map(it -> it.resolve(name)).filter(Files::exists);
  }
}
