package io.github.ulysses4j.transformer.files;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.Parameter;
import io.github.ulysses4j.transformer.model.Unit;
import io.github.ulysses4j.transformer.model.Weights;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Pattern;

/**
 * A model's parameters in safetensors files. The files are mapped, so a rank reads only the parts
 * that it asks for. Whoever opens it closes it.
 */
public final class StoredWeights implements Weights, AutoCloseable {
  private static final String DECODER = "model.";
  private static final String EMBEDDING = "model.embed_tokens.weight";
  private static final String HEAD = "lm_head.weight";
  private static final Pattern WITHOUT_PREFIX = Pattern.compile("(embed_tokens|layers|norm)\\..*");
  private static final int COMPARED_AT_ONCE = 1 << 18;

  private final List<Safetensors> files = new ArrayList<>();
  private final Map<String, Home> homes = new TreeMap<>();

  /** Where a tensor is, and its name there. */
  private record Home(Safetensors file, String name) {}

  private StoredWeights() {}

  /** Opens one file or more, and refuses them unless their decoder and head are the config's. */
  public static StoredWeights open(List<Path> paths, ModelConfig config) {
    var weights = new StoredWeights();
    try {
      paths.forEach(weights::add);
      weights.check(paths.getFirst().toAbsolutePath().getParent() + "", config);
      return weights;
    } catch (RuntimeException e) {
      weights.close();
      throw e;
    }
  }

  /** Returns whether the files hold both an embedding and a head, which differ in any element. */
  static boolean haveSeparateHead(List<Path> paths) {
    try (var weights = new StoredWeights()) {
      paths.forEach(weights::add);
      return weights.homes.keySet().containsAll(List.of(EMBEDDING, HEAD))
          && !weights.headIsEmbedding();
    } catch (Refusal _) {
      // open() refuses the same files later, after a checkpoint's checksums have been checked.
      return false;
    }
  }

  private boolean headIsEmbedding() {
    if (!Arrays.equals(get(HEAD).shape(), get(EMBEDDING).shape())
        || !get(HEAD).dtype().isFloatingPoint()
        || !get(EMBEDDING).dtype().isFloatingPoint()) {
      return false;
    }
    long size = get(HEAD).elementCount();
    for (long start = 0; start < size; start += COMPARED_AT_ONCE) {
      long count = Math.min(COMPARED_AT_ONCE, size - start);
      float[] head = flat(HEAD).slice(0, start, count).toFloatArray();
      float[] embedding = flat(EMBEDDING).slice(0, start, count).toFloatArray();
      for (int i = 0; i < head.length; i++) {
        if (head[i] != embedding[i]) {
          return false;
        }
      }
    }
    return true;
  }

  private void add(Path path) {
    try {
      Safetensors file = Safetensors.open(path);
      files.add(file);
      for (String name : file.names()) {
        require(
            homes.put(usualName(name), new Home(file, name)) == null,
            "The tensor %s of %s is stored twice. Keep one.",
            name,
            path);
      }
    } catch (IOException e) {
      throw new Refusal("%s", e.getMessage());
    }
  }

  /** A decoder that was saved without its head has no prefix, and a wrapped model has one more. */
  private static String usualName(String name) {
    return WITHOUT_PREFIX.matcher(name).matches()
        ? DECODER + name
        : name.replaceFirst("^model\\.(?=model\\.|lm_head\\.)", "");
  }

  private void check(String folder, ModelConfig config) {
    if (config.has(ModelConfig.Feature.TIED_EMBEDDINGS) && homes.containsKey(HEAD)) {
      // Either name serves. Where both are there, ModelFolder has compared them.
      homes.putIfAbsent(EMBEDDING, homes.remove(HEAD));
    }
    var unused = new TreeSet<>(homes.keySet());
    for (Unit unit : Unit.of(config)) {
      for (Parameter parameter : unit.parameters()) {
        require(
            unused.remove(parameter.name()),
            "The weights in %s have no %s, which the config calls for. Check that they belong together.",
            folder,
            parameter.name());
        Tensor tensor = get(parameter.name());
        require(
            tensor.dtype().isFloatingPoint() && Arrays.equals(tensor.shape(), parameter.shape()),
            "%s in %s is %s, but the config calls for floating-point %s. Check that they belong together.",
            parameter.name(),
            folder,
            tensor,
            Arrays.toString(parameter.shape()));
      }
    }
    // Other heads, such as a value head, take no part in the logits.
    unused.removeIf(name -> !name.startsWith(DECODER) && !name.startsWith("lm_head."));
    unused.removeIf(name -> name.endsWith("rotary_emb.inv_freq")); // derived from the config
    require(
        unused.isEmpty(),
        "The weights in %s include %s, for which the config has no place. Check that they belong together.",
        folder,
        unused.ceiling(""));
  }

  private Tensor get(String name) {
    try {
      Home home = Objects.requireNonNull(homes.get(name));
      return home.file().get(home.name());
    } catch (IllegalArgumentException e) {
      throw new Refusal("%s", e.getMessage()); // a type that tensors lack
    }
  }

  private Tensor flat(String name) {
    Tensor tensor = get(name);
    return tensor.reshape(tensor.elementCount());
  }

  @Override
  public void read(Parameter parameter, long from, Tensor into) {
    into.copyFrom(flat(parameter.name()).slice(0, from, into.size(0)));
  }

  @Override
  public void close() {
    files.forEach(Safetensors::close);
  }
}
