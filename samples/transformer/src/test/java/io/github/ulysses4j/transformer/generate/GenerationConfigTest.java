package io.github.ulysses4j.transformer.generate;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.files.FolderCases;
import io.github.ulysses4j.transformer.files.ModelFolder;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

class GenerationConfigTest {
  private final int[] prompt = FolderCases.ints(FolderCases.all().get("prompt"));

  @TempDir Path folder;

  static List<Named<JsonObject>> greedy() {
    return FolderCases.of("greedy");
  }

  static List<Named<JsonObject>> sampling() {
    return FolderCases.of("sampling");
  }

  private GenerationConfig open() {
    ModelFolder model = ModelFolder.open(folder);
    return new GenerationConfig(model.generationSettings(), model.endIds());
  }

  private static void run(Consumer<InferenceEngine> check) {
    Ranks.run(1, world -> InferenceEngineTest.lead(world, "tiny-llama", 32, 8, 8, check));
  }

  @ParameterizedTest
  @MethodSource("greedy")
  void choosesTheGreedyTokensOfTransformers(JsonObject expected) throws IOException {
    FolderCases.write(folder, expected.object("files"));
    GenerationConfig config = open();

    run(
        engine -> {
          var generator =
              new Generator(
                  engine, config.penalties(), config.sampler(0, null, null, 0), config.endIds());
          assertThat(generator.generate(prompt, 24, new Generator.Listener() {}).ids())
              .isEqualTo(expected.list("ids"));
        });
  }

  @ParameterizedTest
  @MethodSource("sampling")
  void drawsFromTheTokensThatTransformersKeeps(JsonObject expected) throws IOException {
    FolderCases.write(folder, expected.object("files"));
    Sampler sampler = open().sampler(2, null, null, 1);

    run(
        engine -> {
          float[] logits = engine.prefill(prompt, _ -> {});
          assertThat(
                  IntStream.range(0, 2000)
                      .map(_ -> sampler.choose(logits))
                      .distinct()
                      .sorted()
                      .toArray())
              .containsExactly(FolderCases.ints(expected.get("ids")));
        });
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          num_beams                        | 4
          sequence_bias                    | [[[5], 2.0]]
          forced_eos_token_id              | 2
          exponential_decay_length_penalty | [5, 1.1]
          encoder_repetition_penalty       | 1.2
          stop_strings                     | "."
          cache_implementation             | "quantized"
          typical_p                        | 0.5
          repetition_penalty               | 0
          top_k                            | -1
          top_p                            | 2
          bad_words_ids                    | [5]
          suppress_tokens                  | ["a"]
          """)
  void refusesASettingByName(String name, String value) throws IOException {
    FolderCases.write(folder, "'generation_config.json': {'%s': %s}".formatted(name, value));
    GenerationConfig config = open();

    assertThatThrownBy(
            () -> {
              var _ = config.penalties();
              var _ = config.sampler(1, null, null, 0);
            })
        .isInstanceOf(Refusal.class)
        .hasMessageContaining("generation_config.json, " + name + " is");
  }
}
