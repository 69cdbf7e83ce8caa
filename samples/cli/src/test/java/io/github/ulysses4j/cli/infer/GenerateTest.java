package io.github.ulysses4j.cli.infer;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.bindings.mpi.MpiFamily;
import io.github.ulysses4j.bindings.testing.Mpirun;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.Main;
import io.github.ulysses4j.cli.OtherJvm;
import io.github.ulysses4j.cli.TinyTraining;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class GenerateTest {
  private static final String SHORT =
      " --prompt-ids 5,6,7,8,9,10,11,12,13,14,15 --max-tokens 6 --page 4";

  @TempDir Path folder;
  private TinyTraining files;
  private Path model;

  @BeforeEach
  void writeModel() {
    files = new TinyTraining(folder);
    model =
        files.write(
            "config.json",
            """
            {"model_type": "llama", "vocab_size": 256, "hidden_size": 32, "intermediate_size": 12,
             "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 1,
             "initializer_range": 0.5}
            """);
  }

  private Cli generate(String arguments, Object... more) {
    return Cli.run("generate --model " + model + " " + arguments, more);
  }

  private static List<Integer> ids(Cli run) {
    return run.succeeded().json().entrySet().stream()
        .filter(field -> field.getKey().startsWith("/ids/"))
        .map(field -> ((Number) field.getValue()).intValue())
        .toList();
  }

  @Test
  void reportsItsFiguresAndSplitsTheCache() {
    Cli one = generate("--json --ranks 1" + SHORT);
    Cli four = generate("--json --ranks 4 --chunk 3 --spill " + folder + SHORT);
    Cli plain = generate("--ranks 2" + SHORT).succeeded();

    assertThat(ids(four)).isEqualTo(ids(one)).hasSize(6);
    assertThat(one.json()).containsEntry("/cacheBytes", 2 * 16 * 128.0).doesNotContainKey("/text");
    assertThat(four.number("/cacheBytes")).isEqualTo(one.number("/cacheBytes") / 4);
    assertThat(one.number("/prefillSeconds") * one.number("/decodeTokensPerSecond")).isPositive();
    assertThat(plain.out().strip())
        .isEqualTo(ids(one).stream().map(String::valueOf).collect(Collectors.joining(",")));
    assertThat(plain.err())
        .contains("first token took", "5 more came at", "cache is 2.00 KiB a rank");
  }

  @Test
  void everyRankStopsAtAnEndTokenOfTheGenerationConfig() {
    List<Integer> all = ids(generate("--json" + SHORT));
    files.write("generation_config.json", "{\"eos_token_id\": [1000, %d]}".formatted(all.get(2)));

    Cli ended = generate("--json --ranks 4" + SHORT);

    assertThat(ids(ended)).isEqualTo(all.subList(0, all.indexOf(all.get(2)) + 1));
    assertThat(ended.json()).containsEntry("/ended", "true");
    assertThat(ids(generate("--json --ignore-end" + SHORT))).isEqualTo(all);
  }

  @Test
  void runsOnOneRankByDefault() {
    assertThat(generate("--json" + SHORT).succeeded().json()).containsEntry("/ranks", 1.0);
  }

  @Test
  void theGenerationConfigGivesDefaultsThatOptionsOverrule() {
    List<Integer> greedy = ids(generate("--json" + SHORT));
    String hot = "--json --temperature 50" + SHORT;

    files.write("generation_config.json", "{\"top_k\": 1}");
    assertThat(ids(generate(hot))).isEqualTo(greedy);
    assertThat(ids(generate(hot + " --top-k 0"))).isNotEqualTo(greedy);
    files.write("generation_config.json", "{\"top_p\": 0.001}");
    assertThat(ids(generate(hot))).isEqualTo(greedy);
    assertThat(ids(generate(hot + " --top-p 1"))).isNotEqualTo(greedy);
    files.write("generation_config.json", "{\"repetition_penalty\": 0.001}");
    assertThat(ids(generate("--json" + SHORT))).allMatch(id -> id >= 5 && id <= 15);
    assertThat(ids(generate("--json --repetition-penalty 1" + SHORT))).isEqualTo(greedy);
    files.write("generation_config.json", "{\"num_beams\": 4}");
    generate("--ranks 3" + SHORT).refused("num_beams is 4");
  }

  @Test
  void aModelThatLostItsTokenizerTakesIdsButNoText() throws IOException {
    Path saved = folder.resolve("saved");
    files.write(
        "tokenizer.json",
        "{\"model\": {\"type\": \"BPE\", \"vocab\": {\"a\": 0}, \"merges\": []}}");
    Path text = files.write("text.txt", "aaaa");
    files.run("--ranks 1 --steps 1 --data " + text + " --save", saved).succeeded();
    Files.delete(saved.resolve("tokenizer.json"));

    Cli.run("generate --ranks 2 --prompt a --model", saved).refused("has no tokenizer.json");
    Cli.run("eval --task loss -o " + folder + " --model", saved).refused("has no tokenizer.json");
    Cli.run("train --ranks 1 --steps 1 --model", saved).refused("has no tokenizer.json");
    assertThat(ids(Cli.run("generate --json" + SHORT, "--model", saved))).hasSize(6);
  }

  @Test
  void aSeedRepeatsItsSample() {
    String options = "--json --temperature 3 --top-p 0.9" + SHORT + " --seed ";
    assertThat(ids(generate(options + "0 --ranks 1")))
        .isEqualTo(ids(generate(options + "0 --ranks 3")))
        .isNotEqualTo(ids(generate("--json" + SHORT)));
  }

  @Test
  void aTextStreamsAfterItsEcho() {
    Path file = files.write("prompt.txt", "\ufeffça\r\nva");
    Map<String, Object> report =
        generate("--json --max-tokens 9 --prompt-file", file).succeeded().json();

    assertThat(report).containsEntry("/promptTokens", 6.0);
    assertThat(generate("--max-tokens 9 --prompt", "ça\nva").succeeded().out())
        .isEqualTo("ça\nva" + report.get("/text") + System.lineSeparator());
  }

  @Test
  void aPromptThatCannotFitIsRefusedWithASizeThatDoes() {
    String options =
        "--ranks 2 --max-tokens 2 --chunk 256 --prompt " + "x".repeat(3000) + " --memory-limit ";
    Cli refused = generate(options + "100K");
    refused.refused("A rank needs", "For 3,001 tokens", "KV cache takes 384 KiB", "--int8-cache");
    Matcher needed = Pattern.compile("\\((\\d+) bytes\\)").matcher(refused.err());
    assertThat(needed.find()).isTrue();

    generate(options + needed.group(1)).succeeded();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          --max-tokens 1                            | The prompt has no tokens
          --prompt a --prompt-ids 1                 | more than one prompt
          --prompt-ids 1,256                        | has 256, but this model's ids are 0 to 255
          --prompt-file nowhere.txt                 | Cannot read nowhere.txt
          --prompt a --temperature -1               | --temperature is -1
          --prompt a --top-p 0.5                    | Add --temperature
          --prompt a --temperature 1 --top-p 0      | --top-p is 0
          --prompt a --top-k 5                      | --top-k is given
          --prompt a --temperature 1 --top-k -1     | --top-k is -1
          --prompt a --repetition-penalty 0         | --repetition-penalty is 0
          --prompt a --resident 1M                  | Add --spill
          --prompt a --spill nowhere                | Cannot offload to nowhere
          --prompt ab --max-tokens 2147483647       | below 2G
          --prompt a --max-tokens 2000M --page 1    | This job needs
          --prompt a --page 1G --int8-cache         | Use --dtype bf16, --spill DIR, a smaller --page
          """)
  void badInputIsRefused(String arguments, String message) {
    generate(arguments).refused(message);
  }

  @Test
  @NeedsGpu(devices = 2, nccl = true)
  void gpusChooseWhatTheCpuDoes() {
    assertThat(ids(generate("--json --device cuda --dtype f32 --ranks 2" + SHORT)))
        .isEqualTo(ids(generate("--json" + SHORT)));
  }

  @Test
  @NeedsGpu
  void aGpuUsesBf16ByDefault() {
    Cli run = generate("--json --device cuda --ranks 1" + SHORT).succeeded();

    assertThat(run.json()).containsEntry("/cacheBytes", 2 * 16 * 64.0);
  }

  @Test
  void processesChooseWhatThreadsDo() throws Exception {
    Cli run =
        new OtherJvm(folder)
            .under(Mpirun.of(MpiFamily.MPICH), 2)
            .run(Main.class, "generate --device cpu --json" + SHORT, "--model", model);

    assertThat(ids(run)).isEqualTo(ids(generate("--json" + SHORT)));
  }
}
