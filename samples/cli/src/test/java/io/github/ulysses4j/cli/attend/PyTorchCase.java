package io.github.ulysses4j.cli.attend;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.Tensors;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;

/** A folder of {@code attention-cases}: an input, its arguments, and PyTorch's results. */
public record PyTorchCase(Path folder) {
  public static List<PyTorchCase> all() throws IOException {
    try (var folders = Files.list(root())) {
      return folders.filter(Files::isDirectory).sorted().map(PyTorchCase::new).toList();
    }
  }

  public static PyTorchCase named(String name) {
    return new PyTorchCase(root().resolve(name));
  }

  public Path input() {
    return folder.resolve("input.safetensors");
  }

  public String arguments() throws IOException {
    return description().entrySet().stream()
        .filter(entry -> entry.getKey().startsWith("/args/"))
        .map(entry -> entry.getValue().toString())
        .collect(Collectors.joining(" "));
  }

  /** Returns whether it has no option but the causal mask and a scale. */
  boolean isPlain() {
    return !toString().matches(".*(alibi|everything|mask|packed|sinks|softcap|window).*");
  }

  public void assertMatches(Map<String, Tensor> actual) throws IOException {
    Map<String, Object> description = description();
    Map<String, Tensor> expected = Tensors.read(folder.resolve("expected.safetensors"));
    DType dtype = DType.valueOf(description.get("/dtype").toString());
    assertThat(actual).containsOnlyKeys(expected.keySet());
    actual.forEach(
        (name, tensor) -> {
          assertThat(tensor.dtype())
              .as(name)
              .isEqualTo(Set.of("lse", "dsinks", "dbias").contains(name) ? DType.F32 : dtype);
          assertThat(Tensors.largestDifference(tensor, expected.get(name)))
              .as(name)
              .isLessThanOrEqualTo((double) description.get("/tolerance/" + name));
        });
  }

  private Map<String, Object> description() throws IOException {
    return Cli.flatten(Files.readString(folder.resolve("case.json")));
  }

  private static Path root() {
    return Path.of(URI.create(PyTorchCase.class.getResource("/attention-cases").toString()));
  }

  @Override
  public String toString() {
    return folder.getFileName().toString();
  }
}
