package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.stream.Collectors;

/** A safetensors file whose tensors are looked up by {@link InputRole}. The caller closes it. */
final class InputFile implements AutoCloseable {
  private static final int NAMES_LISTED = 5;
  private static final int LONGEST_NAME = 60;

  private final Path path;
  private final Safetensors file;
  private final TensorArena conversions = TensorArena.on(Device.cpu());

  private InputFile(Path path, Safetensors file) {
    this.path = path;
    this.file = file;
  }

  static InputFile open(Path path) {
    try {
      return new InputFile(path, Safetensors.open(path));
    } catch (IOException e) {
      throw Refusal.causedBy(e);
    }
  }

  /** Returns the tensor that has this role, as it is stored. */
  Optional<Tensor> find(InputRole role) {
    List<String> names = namesOf(Optional.of(role));
    Refusal.require(
        names.size() <= 1,
        "%s is ambiguous: %s could each be %s. Keep one of them.",
        path,
        list(names),
        role);
    return Refusal.blamingInput(() -> names.stream().findFirst().map(file::get));
  }

  /** As {@link #find}, for a tensor that must be there. */
  Tensor get(InputRole role) {
    return find(role)
        .orElseThrow(
            () ->
                new Refusal(
                    "%s has no tensor %s; it holds %s. Name one of them %s, in any case, and split a packed qkv.",
                    path,
                    role,
                    list(List.copyOf(file.names())),
                    String.join(" or ", role.names().subList(0, 2))));
  }

  /** Returns a tensor on the host, which is closed with this file. */
  Tensor allocate(DType dtype, long... shape) {
    return conversions.allocate(dtype, shape);
  }

  /** Returns a copy of a tensor in another type, which is closed with this file. */
  Tensor convert(Tensor tensor, DType dtype) {
    return allocate(dtype, tensor.shape()).copyFrom(tensor);
  }

  /** Returns the tensor itself, or a copy in f32 if it is f64. */
  Tensor withoutFloat64(Tensor tensor) {
    return tensor.dtype() == DType.F64 ? convert(tensor, DType.F32) : tensor;
  }

  /** Refuses a tensor that has no role, if its name says that it should change the results. */
  void requireKnownMasks() {
    List<String> unknown =
        namesOf(Optional.empty()).stream().filter(InputRole::looksLikeMask).toList();
    Refusal.require(
        unknown.isEmpty(),
        "The input has %s, which looks like a mask or a bias, but attend cannot tell how to apply it."
            + " Remove it, or name it attn_mask (false hides a pair), attention_mask (0 hides a key),"
            + " key_padding_mask (true hides a key), key_ranges, cu_seqlens, block_mask or bias.",
        list(unknown));
  }

  /** Returns a notice of the tensors that have no role, if there are any. */
  Optional<String> ignored() {
    List<String> names = namesOf(Optional.empty());
    return names.isEmpty()
        ? Optional.empty()
        : Optional.of(
            "Ignoring %s: %s.".formatted(Text.count(names.size(), "tensor"), list(names)));
  }

  private List<String> namesOf(Optional<InputRole> role) {
    return file.names().stream().filter(name -> roleOf(name).equals(role)).toList();
  }

  /**
   * An alias such as "values" has no role if the file also has a primary name, such as "v". A
   * second mask keeps its role, so that it is refused as ambiguous.
   */
  private Optional<InputRole> roleOf(String name) {
    return InputRole.of(name)
        .filter(
            role ->
                role.isPrimaryName(name)
                    || InputRole.looksLikeMask(name)
                    || file.names().stream().noneMatch(role::isPrimaryName));
  }

  private static String list(List<String> names) {
    if (names.isEmpty()) {
      return "no tensors";
    }
    int unlisted = names.size() - NAMES_LISTED;
    return names.stream()
        .limit(NAMES_LISTED)
        .map(name -> name.length() > LONGEST_NAME ? name.substring(0, LONGEST_NAME) + "..." : name)
        .collect(
            Collectors.joining("', '", "'", unlisted > 0 ? "' and " + unlisted + " more" : "'"));
  }

  @Override
  public void close() {
    conversions.close();
    file.close();
  }
}
