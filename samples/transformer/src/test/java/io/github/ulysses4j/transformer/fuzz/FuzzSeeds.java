package io.github.ulysses4j.transformer.fuzz;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.attention.Hardware;
import java.util.List;
import java.util.stream.Stream;

/** Valid inputs for each {@link FuzzTarget}. Together they use every field. */
final class FuzzSeeds {
  private static final String SIZES =
      """
      {"vocab_size": 256, "hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 2,
       "num_attention_heads": 2, "num_key_value_heads": 1,
      """;

  static final String CONFIG = SIZES + "\"model_type\": \"llama\"}";

  static final String INDEX =
      """
      {"weight_map": {"model.norm.weight": "model-step2-00001-of-00003.safetensors"},
       "ulysses4j": {"format": 1, "step": 2,
        "crc32c": {"config.json": $C, "training/state-step2.json": $S}}}
      """;

  static final String STATE =
      """
      {"accumulate": 2, "batch": 3, "data": ["a.txt"], "dataParallel": 1, "dtype": "f32",
       "optimizer": {"beta1": 0.9, "beta2": 0.95, "clip": 1.0, "cosine": true, "eps": 1.0E-8,
        "lr": 0.02, "warmup": 1, "weightDecay": 0.1},
       "place": {"epoch": 0, "file": 0, "fingerprint": 2081009832, "line": 1, "offset": 0,
        "turn": 0, "used": 48},
       "seed": 0, "seq": 24, "shuffle": false, "step": 2, "steps": 9}
      """;

  static final String YARN =
      SIZES
          + """
          "model_type": "qwen2", "use_sliding_window": true, "sliding_window": 8,
          "layer_types": ["full_attention", "sliding_attention"], "max_window_layers": 1,
          "rope_parameters": {"rope_type": "yarn", "rope_theta": 1e6, "factor": 4.0,
           "original_max_position_embeddings": 64, "beta_fast": 32, "beta_slow": 1,
           "mscale": 1.0, "mscale_all_dim": 0.7, "truncate": false}}
          """;

  static final String LLAMA3 =
      SIZES
          + """
          "model_type": "llama", "architectures": ["LlamaForCausalLM"], "head_dim": 8,
          "rms_norm_eps": 1e-5, "initializer_range": 0.02, "pad_token_id": -1, "eos_token_id": [2, 3],
          "attention_bias": true, "mlp_bias": true, "tie_word_embeddings": true, "hidden_act": "silu",
          "attention_dropout": 0.0, "max_position_embeddings": 128, "rope_theta": 5e5,
          "rope_scaling": {"type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}}
          """;

  private FuzzSeeds() {}

  static List<byte[]> of(FuzzTarget parser) {
    return texts(parser).map(text -> text.getBytes(UTF_8)).toList();
  }

  static Stream<String> texts(FuzzTarget parser) {
    return switch (parser) {
      case SAFETENSORS ->
          Stream.of(
              """
              {"__metadata__":{"a":"é"},"q":{"dtype":"BF16","shape":[2,1],"data_offsets":[0,4]},\
              "e":{"dtype":"F32","shape":[0,3],"data_offsets":[4,4],"later":[{}]},\
              "s":{"dtype":"F4","shape":[2],"data_offsets":[4,5]}}
              12345\
              """,
              "\2\0\0\0\0\0\0\0{}");
      case CONFIG ->
          Stream.of(
              CONFIG,
              YARN,
              LLAMA3,
              SIZES + "\"model_type\": \"qwen3\", \"use_cache\": true, \"torchscript\": false}",
              SIZES + "\"model_type\": \"mistral\", \"sliding_window\": null}");
      case CHECKPOINT -> Stream.of(INDEX + "\0" + STATE);
      case TEXT -> Stream.of("One. Two?\nDéjà vu. 三。四！ \uD83D\uDE00\n\nThe end.");
      case JSONL ->
          Stream.of(
              """
              {"text": "Déjà vu.", "id": 1}

              {"input_ids": [1, 2, 3], "labels": [-100, 2, 3], "attention_mask": [1, true, 1]}
              {"text": ""}
              """);
      case QUESTIONS ->
          Stream.of(
              """
              {"dataset": "qasper_e", "input": "Who?", "context": "Zoë.", "answers": ["Zoë"], "language": "en"}
              {"question": "Which?", "context": "b", "choice_A": "a", "choice_B": "b", "choice_C": "c", "choice_D": "d", "answer": "B"}
              {"input": "Which?", "content": "b", "options": ["a", "b"], "answer": ["b", "B"]}
              {"input": "The key?", "context": "It is 7.", "answer": 7}
              """);
      case TEMPLATES ->
          Stream.of(
              """
              {"needle": "Le code de {key} est {value}.", "needlePrompt": "{context} {key} ?",
               "assignment": "{name} = {value}", "variablesPrompt": "{context} {value} ?",
               "questionPrompt": "{context} {question}", "choicePrompt": "{context}{question}{choices}",
               "keys": ["été", "hiver", "春", "秋"]}
              """);
      case HARDWARE ->
          Stream.of(
              Hardware.named("mi300x").toString(),
              "# Ours\nname = Zoë's\nbase = h100\nnode.ranks\u00a0= 1\nnetwork.bandwidth = 12.5 # GB/s\n");
    };
  }
}
