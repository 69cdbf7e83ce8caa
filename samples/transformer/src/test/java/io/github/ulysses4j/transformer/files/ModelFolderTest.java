package io.github.ulysses4j.transformer.files;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.model.Parameter;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class ModelFolderTest {
  private static final Path LLAMA = FolderCases.LLAMA;
  private static final String EMBEDDING = "model.embed_tokens.weight";
  private static final String HEAD = "lm_head.weight";
  private static final String TIED = "'config.json': {'tie_word_embeddings': true}";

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

  private static Map<String, Tensor> llamaWeights() throws IOException {
    var weights = new HashMap<String, Tensor>();
    try (var file = Safetensors.open(LLAMA.resolve("model.safetensors"))) {
      for (String name : file.names()) {
        weights.put(name, Tensor.wrap(file.get(name).toFloatArray(), file.get(name).shape()));
      }
    }
    return weights;
  }

  private void store(Map<String, Tensor> weights, UnaryOperator<String> renamed)
      throws IOException {
    var stored = new HashMap<String, Tensor>();
    weights.forEach((name, tensor) -> stored.put(renamed.apply(name), tensor));
    Safetensors.write(folder.resolve("model.safetensors"), stored);
  }

  private void assertLoads(Map<String, Tensor> expected) {
    ModelFolder model = ModelFolder.open(folder);
    var found = new HashMap<String, float[]>();
    try (var stored = StoredWeights.open(model.weightFiles(), model.config())) {
      for (ParameterGroup unit : ParameterGroup.of(model.config())) {
        for (Parameter parameter : unit.parameters()) {
          float[] values = new float[(int) parameter.size()];
          stored.read(parameter, 0, Tensor.wrap(values, values.length));
          found.put(parameter.name(), values);
        }
      }
    }
    assertThat(found).containsOnlyKeys(expected.keySet());
    expected.forEach(
        (name, tensor) -> assertThat(found.get(name)).as(name).isEqualTo(tensor.toFloatArray()));
  }

  @ParameterizedTest
  @CsvSource({"model.embed_tokens, lm_head", "^model., ''", "^, model."})
  void loadsTiedWeightsUnderEachOfTheirNames(String pattern, String replacement)
      throws IOException {
    Map<String, Tensor> weights = llamaWeights();
    weights.remove(HEAD);
    store(weights, name -> name.replaceFirst(pattern, replacement));
    FolderCases.write(folder, TIED);

    assertLoads(weights);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aTiedHeadIsUntiedIfItsLastElementDiffers(boolean differs) throws IOException {
    int rows = 5000; // more than are compared at once
    float[] head = new float[rows * 64];
    head[0] = -0f;
    head[head.length - 1] = differs ? 1e-9f : 0;
    Map<String, Tensor> weights = llamaWeights();
    weights.put(EMBEDDING, Tensor.wrap(new float[head.length], rows, 64));
    weights.put(HEAD, Tensor.wrap(head, rows, 64));
    store(weights, name -> name);
    FolderCases.write(folder, TIED.replace("}", ", 'vocab_size': 5000}"));

    weights.keySet().removeIf(name -> name.equals(HEAD) && !differs);
    assertLoads(weights);
    assertThat(ModelFolder.open(folder).config().json())
        .containsEntry("tie_word_embeddings", !differs);
  }

  @Test
  void ignoresOtherHeadsButRefusesABiasOnTheLmHead() throws IOException {
    Map<String, Tensor> weights = llamaWeights();
    weights.put("v_head.summary.bias", Tensor.wrap(new float[256], 256));
    store(weights, name -> name);
    FolderCases.write(folder, "");
    assertLoads(llamaWeights());

    store(weights, name -> name.replace("v_head.summary", "lm_head"));
    assertThatThrownBy(() -> assertLoads(weights)).hasMessageContaining("include lm_head.bias");
  }

  @Test
  void namesAWrappersPrefixAndAFileWithoutTensors() throws IOException {
    Map<String, Tensor> weights = llamaWeights();
    FolderCases.write(folder, "");
    store(weights, name -> "_orig_mod." + name);
    assertThatThrownBy(() -> assertLoads(weights))
        .hasMessageContaining("They have _orig_mod." + EMBEDDING);

    store(Map.of(), name -> name);
    assertThatThrownBy(() -> assertLoads(weights))
        .hasMessageContaining("no tensor at their top level");
  }

  @Test
  void readsTheFileThatTheConfigNames() throws IOException {
    Files.copy(LLAMA.resolve("model.safetensors"), folder.resolve("newer.safetensors"));
    Files.createFile(folder.resolve("model.safetensors"));
    FolderCases.write(folder, "'config.json': {'transformers_weights': 'newer.safetensors'}");

    assertLoads(llamaWeights());
    assertThat(ModelFolder.open(folder).config().json()).doesNotContainKey("transformers_weights");
  }

  @Test
  void refusesAnAdapter() throws IOException {
    FolderCases.write(folder, "'adapter_config.json': {}");

    assertThatThrownBy(() -> ModelFolder.open(folder)).hasMessageContaining("adapter_config.json");
  }

  @Test
  void startsFromAConfigAloneButNeverPastWeightsThatItCannotRead() throws IOException {
    Path config = Files.copy(LLAMA.resolve("config.json"), folder.resolve("config.json"));
    assertThat(ModelFolder.open(folder).weightFiles()).isEmpty();

    Files.createFile(folder.resolve("consolidated.00.pth"));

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
