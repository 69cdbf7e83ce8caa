package io.github.ulysses4j.transformer.files;

import static io.github.ulysses4j.transformer.Refusal.require;
import static io.github.ulysses4j.transformer.model.ParameterGroup.EMBEDDING;
import static io.github.ulysses4j.transformer.model.ParameterGroup.HEAD;

import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.Parameter;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.model.WeightSource;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.function.Supplier;
import java.util.regex.Pattern;

/**
 * A model's parameters in safetensors or PyTorch files. The files are mapped, so a rank reads only
 * the parts that it asks for. Whoever opens it closes it.
 */
public final class StoredWeights implements WeightSource, AutoCloseable {
  private static final String DECODER = "model.";

  private static final Pattern WITHOUT_PREFIX = Pattern.compile("(embed_tokens|layers|norm)\\..*");
  private static final int COMPARED_AT_ONCE = 1 << 18;

  private final List<Runnable> closers = new ArrayList<>();
  private final Map<String, Supplier<Tensor>> tensors = new TreeMap<>();

  private StoredWeights() {}

  /** Opens the files, and refuses them unless their tensors match the config. */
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

  /** Returns whether the files hold both an embedding and a head, and the two differ. */
  static boolean haveSeparateHead(List<Path> paths) {
    try (var weights = new StoredWeights()) {
      paths.forEach(weights::add);
      return weights.tensors.keySet().containsAll(List.of(EMBEDDING, HEAD))
          && !weights.headIsEmbedding();
    } catch (Refusal _) {
      // open() refuses the same files later, after a checkpoint's checksums have been checked.
      return false;
    }
  }

  private boolean headIsEmbedding() {
    if (get(HEAD).axes() != 2
        || !Arrays.equals(get(HEAD).shape(), get(EMBEDDING).shape())
        || !get(HEAD).dtype().isFloatingPoint()
        || !get(EMBEDDING).dtype().isFloatingPoint()) {
      return false;
    }
    long size = get(HEAD).elementCount();
    for (long start = 0; start < size; start += COMPARED_AT_ONCE) {
      int count = (int) Math.min(COMPARED_AT_ONCE, size - start);
      float[] head = new float[count];
      float[] embedding = new float[count];
      read(HEAD, start, Tensor.wrap(head, count));
      read(EMBEDDING, start, Tensor.wrap(embedding, count));
      for (int i = 0; i < head.length; i++) {
        if (head[i] != embedding[i]) {
          return false;
        }
      }
    }
    return true;
  }

  @SuppressWarnings("MustBeClosedChecker") // close() closes the arena
  private void add(Path path) {
    if (!path.toString().endsWith(".safetensors")) {
      Arena arena = Arena.ofShared();
      closers.add(arena::close);
      TorchFile.map(path, arena).forEach((name, tensor) -> add(path, name, () -> tensor));
      return;
    }
    try {
      Safetensors file = Safetensors.open(path);
      closers.add(file::close);
      file.names().forEach(name -> add(path, name, () -> file.get(name)));
    } catch (IOException e) {
      throw new Refusal("%s", e.getMessage());
    }
  }

  private void add(Path path, String name, Supplier<Tensor> tensor) {
    require(
        tensors.put(standardName(name), tensor) == null,
        "The tensor %s of %s is stored twice. Keep one.",
        name,
        path);
  }

  /** A decoder saved without its head lacks the prefix "model.", and a wrapped one has two. */
  private static String standardName(String name) {
    return WITHOUT_PREFIX.matcher(name).matches()
        ? DECODER + name
        : name.replaceFirst("^model\\.(?=model\\.|lm_head\\.)", "");
  }

  private void check(String folder, ModelConfig config) {
    if (config.has(ModelConfig.Feature.TIED_EMBEDDINGS) && tensors.containsKey(HEAD)) {
      // A tied matrix may have either name. If both exist, ModelFolder has found them equal.
      tensors.putIfAbsent(EMBEDDING, tensors.remove(HEAD));
    }
    var unused = new TreeSet<>(tensors.keySet());
    for (ParameterGroup unit : ParameterGroup.of(config)) {
      for (Parameter parameter : unit.parameters()) {
        if (!unused.remove(parameter.name())) {
          throw new Refusal(
              "The weights in %s have no %s, which the config calls for. %s",
              folder, parameter.name(), adviceOnMissing(parameter.name()));
        }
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

  /** torch.compile and DistributedDataParallel put a prefix on a state dict's names. */
  private String adviceOnMissing(String name) {
    if (tensors.isEmpty()) {
      return "They have no tensor at their top level. Save the model's state_dict() alone.";
    }
    return tensors.keySet().stream()
        .filter(other -> other.endsWith("." + name))
        .findFirst()
        .map(other -> "They have %s. Save the model without its wrapper.".formatted(other))
        .orElse("Check that they belong together.");
  }

  private Tensor get(String name) {
    try {
      return Objects.requireNonNull(tensors.get(name)).get();
    } catch (IllegalArgumentException e) {
      throw new Refusal("%s", e.getMessage()); // an element type that DType does not have
    }
  }

  /** Reads consecutive elements of a vector or matrix, row by row if it is not contiguous. */
  private void read(String name, long from, Tensor into) {
    Tensor tensor = get(name);
    Tensor matrix = tensor.axes() == 1 ? tensor.unsqueeze(0) : tensor;
    Tensor rows = matrix.isContiguous() ? matrix.reshape(1, matrix.elementCount()) : matrix;
    long width = rows.size(1);
    for (long done = 0; done < into.size(0); ) {
      long column = (from + done) % width;
      long count = Math.min(width - column, into.size(0) - done);
      Tensor row = rows.select(0, (from + done) / width);
      into.slice(0, done, count).copyFrom(row.slice(0, column, count));
      done += count;
    }
  }

  @Override
  public void read(Parameter parameter, long from, Tensor into) {
    read(parameter.name(), from, into);
  }

  @Override
  public void close() {
    closers.forEach(Runnable::run);
    closers.clear();
  }
}
