package io.github.ulysses4j.transformer.files;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ModelFolderTest {
  private static final Path LLAMA = Path.of("src/test/resources/model-cases/tiny-llama");

  @TempDir Path folder;

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          "num_hidden_layers": 2       | "num_hidden_layers": 3      | have no model.layers.2.
          "num_hidden_layers": 2       | "num_hidden_layers": 1      | include model.layers.1.
          "intermediate_size": 176     | "intermediate_size": 88     | floating-point [88, 64]
          "mlp_bias": false            | "mlp_bias": true            | have no model.layers.0.mlp.gate_proj.bias
          "tie_word_embeddings": false | "tie_word_embeddings": true | differs from the embedding
          """)
  void refusesWeightsThatTheConfigDoesNotDescribe(String setting, String changed, String words)
      throws IOException {
    String config = Files.readString(LLAMA.resolve("config.json")).replace(setting, changed);
    Files.writeString(folder.resolve("config.json"), "\ufeff" + config);
    Files.copy(LLAMA.resolve("model.safetensors"), folder.resolve("model.safetensors"));
    ModelFolder model = ModelFolder.open(folder);

    assertThatThrownBy(() -> StoredWeights.open(model.weightFiles(), model.config()))
        .isInstanceOf(Refusal.class)
        .hasMessageContaining(words);
  }

  @Test
  void startsFromAConfigAloneButNeverPastWeightsThatItCannotRead() throws IOException {
    Path config = Files.copy(LLAMA.resolve("config.json"), folder.resolve("config.json"));
    assertThat(ModelFolder.open(folder).weightFiles()).isEmpty();

    Files.createFile(folder.resolve("pytorch_model.bin"));

    assertThatThrownBy(() -> ModelFolder.open(folder)).hasMessageContaining("Convert the weights");
    assertThat(ModelFolder.open(config).weightFiles()).isEmpty();
  }

  @Test
  void anIndexNamesOnlyFilesOfItsFolder() throws IOException {
    Files.copy(LLAMA.resolve("config.json"), folder.resolve("config.json"));
    Files.writeString(folder.resolve(ModelFolder.INDEX), "{\"weight_map\": {\"w\": \"../other\"}}");

    assertThatThrownBy(() -> ModelFolder.open(folder))
        .hasMessageContaining("must name a file of the same folder");
  }
}
