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

/**
 * A model's parameters in safetensors files. The files are mapped, so a rank reads only the parts
 * that it asks for. Whoever opens it closes it.
 */
public final class StoredWeights implements Weights, AutoCloseable {
  private static final String TIED_COPY = "lm_head.weight";
  private static final int COMPARED = 4096;

  private final List<Safetensors> files = new ArrayList<>();
  private final Map<String, Safetensors> homes = new TreeMap<>();

  private StoredWeights() {}

  /** Opens one file or more, and refuses them unless they hold exactly the model's parameters. */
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

  private void add(Path path) {
    try {
      Safetensors file = Safetensors.open(path);
      files.add(file);
      for (String name : file.names()) {
        require(
            homes.put(name, file) == null,
            "The tensor %s of %s is in another file too. Keep one.",
            name,
            path);
      }
    } catch (IOException e) {
      throw new Refusal("%s", e.getMessage());
    }
  }

  private void check(String folder, ModelConfig config) {
    var unused = new TreeSet<>(homes.keySet());
    List<Unit> units = Unit.of(config);
    for (Unit unit : units) {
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
    if (unused.remove(TIED_COPY)) {
      require(
          Arrays.equals(
              startOf(TIED_COPY), startOf(units.getFirst().parameters().getFirst().name())),
          "tie_word_embeddings is true, but %s in %s differs from the embedding. Set it to false.",
          TIED_COPY,
          folder);
    }
    unused.removeIf(name -> name.endsWith("rotary_emb.inv_freq")); // derived from the config
    require(
        unused.isEmpty(),
        "The weights in %s include %s, for which the config has no place. Check that they belong together.",
        folder,
        unused.ceiling(""));
  }

  private float[] startOf(String name) {
    Tensor vector = flat(name);
    return vector.slice(0, 0, Math.min(COMPARED, vector.size(0))).toFloatArray();
  }

  private Tensor get(String name) {
    try {
      return Objects.requireNonNull(homes.get(name)).get(name);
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
