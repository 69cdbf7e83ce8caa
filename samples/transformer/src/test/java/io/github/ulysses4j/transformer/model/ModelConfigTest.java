package io.github.ulysses4j.transformer.model;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class ModelConfigTest {
  private static final String SIZES =
      """
      {"model_type": "llama", "vocab_size": 100, "hidden_size": 32, "intermediate_size": 48,
       "num_hidden_layers": 3, "num_attention_heads": 4}
      """;

  @ParameterizedTest
  @ValueSource(strings = {"tiny-llama", "tiny-qwen2"})
  void configsOfTransformers4And5GiveOneModel(String name) {
    Path folder = Path.of("src/test/resources/model-cases", name);

    assertThat(ModelConfig.of(JsonObject.read(folder.resolve("config.transformers4.json"))))
        .usingRecursiveComparison()
        .ignoringFields("json")
        .isEqualTo(ModelConfig.of(JsonObject.read(folder.resolve("config.json"))));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          "model_type": "llama"                                                       | [0, 0, 0]
          "model_type": "mistral"                                                     | [4096, 4096, 4096]
          "model_type": "mistral", "sliding_window": null                             | [0, 0, 0]
          "model_type": "mistral", "layer_types": ["full_attention", "sliding_attention", "full_attention"] | [0, 4096, 0]
          "model_type": "qwen2", "sliding_window": 0                                  | [0, 0, 0]
          "model_type": "qwen2", "sliding_window": 8, "max_window_layers": 1          | [0, 0, 0]
          "model_type": "qwen2", "use_sliding_window": true, "max_window_layers": 1   | [0, 4096, 4096]
          """)
  void windowsFollowTheFamily(String settings, String windows) {
    assertThat(with(settings).windows()).hasToString(windows);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          "model_type": "gemma"                                 | model_type is 'gemma'
          "hidden_act": "gelu"                                  | hidden_act is 'gelu'
          "architectures": ["LlamaForSequenceClassification"]   | only LlamaForCausalLM
          "quantization_config": {"bits": 4}                    | quantization_config is {bits=4}
          "num_local_experts": 8                                | num_local_experts is 8
          "attention_chunk_size": 8                             | attention_chunk_size is 8
          "final_logit_softcapping": 30                         | final_logit_softcapping is 30
          "is_causal": false                                    | is_causal is false
          "use_rope": false                                     | use_rope is false
          "rope_parameters": {"enabled": false}                 | enabled is false
          "sliding_window": 64                                  | Set model_type to mistral
          "layer_types": ["linear_attention"]                   | layer_types is [linear_attention]
          "partial_rotary_factor": 0.5                          | partial_rotary_factor is 0.5
          "rope_scaling": {"type": "dynamic", "factor": 2}      | type is 'dynamic'
          "rope_scaling": {"rope_type": "linear"}               | factor is missing
          "rope_parameters": {"mrope_section": [1]}             | mrope_section is [1]
          "rope_theta": 5, "rope_parameters": {"rope_theta": 6} | Keep one of the two
          "num_key_value_heads": 3                              | must divide num_attention_heads
          "head_dim": 7                                         | need an even one
          "hidden_size": 30                                     | hidden_size is 30
          "vocab_size": "100"                                   | vocab_size is the string '100'
          "num_hidden_layers": 0                                | num_hidden_layers is 0
          "rms_norm_eps": 0                                     | rms_norm_eps is 0
          "pad_token_id": 100                                   | pad_token_id is 100
          """)
  void refusesASettingByName(String settings, String words) {
    assertThatThrownBy(() -> with(settings))
        .isInstanceOf(Refusal.class)
        .hasMessageContaining(words);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "'is_causal': true, 'torchscript': false, 'use_sliding_window': false, 'num_experts': 0",
        "'trained_by': 'us', 'auto_map': {'AutoModel': 'a.B'}, 'architectures': ['LlamaModel']",
        "'attn_logit_softcapping': 0.0",
        "'attention_dropout': 0.1, 'bad_words_ids': [[1]], 'output_hidden_states': true"
      })
  void takesSettingsThatChangeNothing(String settings) {
    assertThat(with(settings.replace('\'', '"')))
        .usingRecursiveComparison()
        .ignoringFields("json")
        .isEqualTo(with(""));
  }

  @Test
  void onlyTrainingRefusesDropout() {
    ModelConfig config = with("\"attention_dropout\": 0.1");

    assertThatThrownBy(config::requireTrainable).hasMessageContaining("attention_dropout is 0.1");
  }

  @Test
  void anOriginalLengthBesideTheRotaryParametersOverrulesTheirs() {
    String yarn = "\"rope_scaling\": {\"type\": \"yarn\", \"factor\": 4, %s}";
    String length = "\"original_max_position_embeddings\": ";

    assertThat(with(yarn.formatted(length + 4096) + ", " + length + 32).rotary())
        .isEqualTo(with(yarn.formatted(length + 32)).rotary())
        .isNotEqualTo(with(yarn.formatted(length + 4096)).rotary());
  }

  static ModelConfig with(String settings) {
    var fields = JsonObject.parse("", SIZES.getBytes(UTF_8)).fields();
    fields.putAll(JsonObject.parse("", ("{" + settings + "}").getBytes(UTF_8)).fields());
    return ModelConfig.of(new JsonObject("config.json", fields));
  }
}
