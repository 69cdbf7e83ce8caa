package io.github.ulysses4j.cli.plan;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.TinyTraining;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class PlanTest {
  private static final String SIZES =
      "\"vocab_size\": 32000, \"hidden_size\": 4096, \"intermediate_size\": 11008,"
          + " \"num_hidden_layers\": 32, \"num_attention_heads\": 32";

  @TempDir Path folder;

  private Path write(String name, String text) {
    return new TinyTraining(folder).write(name, text);
  }

  private static List<Object> ofCandidates(Map<String, Object> plan, String field) {
    return plan.entrySet().stream()
        .filter(entry -> entry.getKey().matches("/candidates/\\d+/" + field))
        .map(Map.Entry::getValue)
        .toList();
  }

  @Test
  void saysThatItPredictsAndHowToMakeAJobFit() {
    String out =
        Cli.run("plan --model llama-3-70b --seq 1M --gpus 64 --hardware h100").succeeded().out();
    assertThat(out.lines().filter(line -> !line.isEmpty() && !line.startsWith(" ")))
        .hasSize(4)
        .allSatisfy(heading -> assertThat(heading).containsIgnoringCase("predict"));
    assertThat(out)
        .contains("8 ring x 8 ulysses", "320 GiB at inference", "overtakes compute by")
        .containsPattern("To fit +--strategy usp --ring-size 8 --recompute");
  }

  @ParameterizedTest
  @CsvSource({"1", "7", "4096"})
  void everyStrategyIsACandidateEvenUnderAWindow(int gpus) {
    Path config = write("config.json", "{\"model_type\": \"mistral\", " + SIZES + "}");
    Map<String, Object> plan =
        Cli.run("plan --json --recompute --gpus " + gpus + " --model", config).succeeded().json();
    assertThat(ofCandidates(plan, "strategy"))
        .contains("ulysses", "ring", "usp", "allgather", "distflash", "megatron", "colai");
    assertThat(ofCandidates(plan, "stepSeconds"))
        .allSatisfy(seconds -> assertThat((double) seconds).isPositive());
    for (String field :
        List.of("strategy", "ringSize", "stepSeconds", "communicationShare", "peakBytes", "fits")) {
      assertThat(plan.get("/best/" + field)).isEqualTo(ofCandidates(plan, field).getFirst());
    }
    assertThat(plan).containsEntry("/kvCacheBytes", 4096.0 * 32 * 2 * 8 * 128 * 2);
  }

  /** Table 1 of the DistFlashAttn paper, for Llama-7B on eight A100s. */
  @ParameterizedTest
  @CsvSource({"64K, 5.98, 6.81", "256K, 58.46, 72.75"})
  void predictsPublishedSteps(String seq, double distflash, double megatron) {
    Map<String, Object> plan =
        Cli.run("plan --json --model llama-7b --hardware a100 --recompute --seq " + seq).json();
    List<Object> strategies = ofCandidates(plan, "strategy");
    List<Object> seconds = ofCandidates(plan, "stepSeconds");
    assertThat((double) seconds.get(strategies.indexOf("distflash")))
        .isCloseTo(distflash, withinPercentage(20));
    assertThat((double) seconds.get(strategies.indexOf("megatron")))
        .isCloseTo(megatron, withinPercentage(20));
    assertThat(strategies).containsSubsequence("distflash", "megatron");
  }

  @Test
  void aPrintedHardwareFileGivesTheSamePlanUntilItIsEdited() {
    String text = Cli.run("plan --hardware b200 --print-hardware").succeeded().out();
    String plan = "plan --json --gpus 16 --strategy ring --hardware";
    Map<String, Object> named = Cli.run(plan, "b200").json();
    assertThat(ofCandidates(named, "strategy")).containsExactly("ring");
    assertThat(Cli.run(plan, write("same.txt", text)).json()).isEqualTo(named);
    Path slow = write("slow.txt", text.replace("network.bandwidth = 48", "network.bandwidth = 1"));
    assertThat(Cli.run(plan, slow).number("/best/communicationShare"))
        .isGreaterThan(2 * (double) named.get("/best/communicationShare"));
  }

  @Test
  void readsOnlyTheSizesOfAConfigButRefusesExperts() {
    write(
        "config.json", "{\"model_type\": \"olmo2\", \"rope_scaling\": {\"a\": 1}, " + SIZES + "}");
    Cli run = Cli.run("plan --json --model", folder).succeeded();
    assertThat(run.number("/parameters")).isEqualTo(6738415616.0);
    assertThat(run.messages()).singleElement().asString().contains("olmo2", "priced as a Llama");

    Path nested = write("nested.json", "{\"text_config\": {" + SIZES + "}}");
    assertThat(Cli.run("plan --json --model", nested).number("/parameters"))
        .isEqualTo(6738415616.0);

    Path experts = write("moe.json", "{\"num_local_experts\": 8, " + SIZES + "}");
    Cli.run("plan --model", experts).refused("num_local_experts is 8", "only dense");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '"',
      textBlock =
          """
          --model llama-9 | 'llama-9', which is no file or folder. Name a config.json, or one of llama
          --hardware v100 | 'v100', which is no file. Give one, or a100
          --hardware . | not a regular file
          --gpus 0 | not a positive whole number
          --gpus 1M | --gpus is 1,048,576, but the most is 65,536
          --gpus 4 --ranks 8 | they mean the same
          --seq 1000G | the most is
          --zero 4 | the stages are 0, 1, 2 and 3
          --dtype f32 | for 16-bit types
          --offload /tmp | only host memory
          --kernel-efficiency 0 | from 0.01 to 100
          --strategy usp --ring-size 3 | divisor of the 8 ranks
          --contiguous | ulysses has that layout anyway
          --strategy auto --ring-size 2 | auto chooses --ring-size
          """)
  void refusesBadInput(String arguments, String message) {
    Cli.run("plan " + arguments).refused(message);
  }
}
