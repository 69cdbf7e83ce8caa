package io.github.ulysses4j.transformer.files;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.model.Parameter;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** {@code make_torch_cases.py} wrote the files. */
class TorchFileTest {
  private static final Path CASES = Path.of("src/test/resources/torch-cases");
  private static final String WEIGHTS = "pytorch_model.bin";

  @TempDir Path folder;

  @BeforeEach
  void copyTheConfig() throws IOException {
    Files.copy(CASES.resolve("config.json"), folder.resolve("config.json"));
  }

  private void copy(String form) throws IOException {
    try (var files = Files.newDirectoryStream(CASES.resolve(form))) {
      for (Path file : files) {
        Files.copy(file, folder.resolve(file.getFileName()));
      }
    }
  }

  private StoredWeights open() {
    ModelFolder model = ModelFolder.open(folder);
    return StoredWeights.open(model.weightFiles(), model.config());
  }

  private void assertRefused(String words) {
    assertThatThrownBy(this::open).isInstanceOf(Refusal.class).hasMessageContaining(words);
  }

  @ParameterizedTest
  @ValueSource(strings = {"plain", "views", "older", "zip64", "shards"})
  void everyPartOfEveryTensorIsWhatTransformersLoads(String form) throws IOException {
    copy(form);
    List<Parameter> parameters =
        ParameterGroup.of(ModelFolder.open(folder).config()).stream()
            .flatMap(unit -> unit.parameters().stream())
            .toList();

    try (var stored = open();
        var expected = Safetensors.open(CASES.resolve("expected.safetensors"))) {
      assertThat(parameters).map(Parameter::name).hasSameElementsAs(expected.names());
      for (Parameter parameter : parameters) {
        float[] whole = expected.get(parameter.name()).toFloatArray();
        for (int from = 0; from < whole.length; from++) {
          for (int to : new int[] {from + 1, whole.length}) {
            float[] part = new float[to - from];
            stored.read(parameter, from, Tensor.wrap(part, part.length));
            assertThat(part).as(parameter.name()).isEqualTo(Arrays.copyOfRange(whole, from, to));
          }
        }
      }
    }
  }

  @Test
  void prefersSafetensorsAndThenTheSingleFile() throws IOException {
    copy("shards");
    assertThat(ModelFolder.open(folder).weightFiles()).hasSize(2);
    copy("plain");
    assertThat(ModelFolder.open(folder).weightFiles()).containsExactly(folder.resolve(WEIGHTS));
    Files.writeString(
        folder.resolve(ModelFolder.INDEX), "{\"weight_map\": {\"w\": \"a.safetensors\"}}");
    assertThat(ModelFolder.open(folder).weightFiles())
        .containsExactly(folder.resolve("a.safetensors"));
  }

  @Test
  void refusesAMissingShardAndWeightsOfAnotherConfig() throws IOException {
    copy("shards");
    Files.delete(folder.resolve("pytorch_model-1.bin"));
    assertRefused("pytorch_model-1.bin: there is no such file");

    copy("plain");
    Path config = folder.resolve("config.json");
    Files.writeString(config, Files.readString(config).replace("layers\": 1", "layers\": 2"));
    assertRefused("have no model.layers.1.");
  }

  @ParameterizedTest
  @CsvSource({"object.bin, argparse.Namespace", "protocol4.bin, default protocol"})
  void refusesWhatTorchRefusesWithWeightsOnly(String name, String words) throws IOException {
    Files.copy(CASES.resolve(name), folder.resolve(WEIGHTS));
    assertRefused(words);
  }

  @Test
  void namesAnLfsPointerAnHtmlPageAndACompressedFile() throws IOException {
    Files.writeString(folder.resolve(WEIGHTS), "version https://git-lfs.github.com/spec/v1\n");
    assertRefused("is a Git LFS pointer");
    Files.writeString(folder.resolve(WEIGHTS), "<html>");
    assertRefused("does not start as a file of torch.save does");
    try (var zip = new ZipOutputStream(Files.newOutputStream(folder.resolve(WEIGHTS)))) {
      zip.putNextEntry(new ZipEntry("archive/data.pkl"));
    }
    assertRefused("is compressed");
  }

  @ParameterizedTest
  @ValueSource(strings = {"views", "older", "zip64"})
  void aCutFileIsNamedAndADamagedOneGivesOnlyRefusals(String form) throws IOException {
    byte[] whole = Files.readAllBytes(CASES.resolve(form).resolve(WEIGHTS));
    for (int length = whole.length - 1; length > 20; length -= 151) {
      Files.write(folder.resolve(WEIGHTS), Arrays.copyOf(whole, length));
      assertRefused("is cut short");
    }
    var random = new Random(1);
    for (int i = 0; i < 100; i++) {
      byte[] damaged = whole.clone();
      damaged[random.nextInt(whole.length)] = (byte) random.nextInt();
      Files.write(folder.resolve(WEIGHTS), damaged);
      assertThat(catchThrowable(() -> open().close()))
          .matches(thrown -> thrown == null || thrown instanceof Refusal);
    }
  }
}
