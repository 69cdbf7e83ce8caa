package io.github.ulysses4j.cli.train;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.InstanceOfAssertFactories.STRING;

import io.github.ulysses4j.bindings.mpi.MpiFamily;
import io.github.ulysses4j.bindings.testing.Mpirun;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.Main;
import io.github.ulysses4j.cli.OtherJvm;
import io.github.ulysses4j.cli.Tensors;
import io.github.ulysses4j.cli.TinyTraining;
import io.github.ulysses4j.memory.Tensor;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class TrainTest {
  private static final Path LLAMA =
      Path.of("../transformer/src/test/resources/model-cases/tiny-llama");

  @TempDir Path folder;
  private TinyTraining training;

  @BeforeEach
  void setUp() {
    training = new TinyTraining(folder);
  }

  @Test
  void takesPyTorchsSteps() throws IOException {
    Map<String, Object> reference = Cli.flatten(Files.readString(LLAMA.resolve("reference.json")));
    List<Integer> ids =
        Arrays.stream(all(reference, "/input_ids/")).mapToObj(id -> (int) id).toList();
    Path data = training.write("ids.jsonl", "{\"input_ids\": " + ids + "}");

    Cli run = Cli.run("train --json --seq 203 --steps 8 --lr 3e-3 --model", LLAMA, "--data", data);

    assertThat(TinyTraining.losses(run))
        .containsExactly(all(reference, "/training/losses/"), within(1e-4));
    assertThat(TinyTraining.each(run, "/gradNorm"))
        .containsExactly(all(reference, "/training/grad_norms/"), within(1e-4));
    assertThat(TinyTraining.each(run, "/step")).containsExactly(1, 2, 3, 4, 5, 6, 7, 8);
    assertThat(TinyTraining.each(run, "/labels")).containsOnly(202);
    assertThat(Cli.flatten(run.out().lines().findFirst().orElseThrow()))
        .containsKeys("/tokensPerSecond", "/peakBytes", "/communicationShare")
        .containsKeys("/attentionExchangeSeconds", "/zeroSeconds", "/idleSeconds");
    assertThat(run.messages()).isEmpty();
  }

  @Test
  void theBuiltInModelLearnsTheBuiltInText() {
    double[] losses = TinyTraining.losses(Cli.run("train --json --seq 64 --steps 12 --ranks 2"));

    assertThat(losses[0]).isCloseTo(Math.log(256), within(0.2));
    assertThat(losses[11]).isLessThan(losses[0] - 1);
  }

  @Test
  void reportsToAReader() {
    assertThat(training.run("--steps 2 --data-parallel 2").succeeded().out())
        .contains(
            "with random weights", "2 data x 2 sequence", "Step 2", "tokens/s", "Peak memory");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "--ranks 3 --batch 2 --zero 1 --recompute --tile 5 --strategy ring",
        "--ranks 2 --accumulate 2 --zero 2 --offload",
        "--ranks 4 --data-parallel 2 --offload FOLDER"
      })
  void howARunIsSpreadDoesNotChangeItsLosses(String options) {
    String recipe = "--json --steps 4 --lr 0.02 --warmup 2 --schedule cosine ";
    double[] expected = TinyTraining.losses(training.run(recipe + "--ranks 1 --batch 2"));

    Cli run =
        options.endsWith("FOLDER")
            ? training.run(recipe + options.replace("FOLDER", ""), folder)
            : training.run(recipe + options);

    assertThat(TinyTraining.losses(run)).containsExactly(expected, within(1e-5));
    assertThat(folder.toFile().list()).containsExactly("small.json");
  }

  @Test
  void bf16KeepsUpdatesThatItsOwnWeightsWouldRoundAway() throws IOException {
    Path saved = folder.resolve("saved");

    training.run("--dtype bf16 --lr 1e-5 --steps 3 --save", saved).succeeded();

    Tensor norm =
        Tensors.read(saved.resolve("model-step3-00001-of-00002.safetensors"))
            .get("model.norm.weight");
    assertThat(norm.toFloatArray()).doesNotContain(1f);
  }

  @Test
  @NeedsGpu(cublas = true)
  void aCheckpointOfGpusResumesOnTheCpu() {
    Path saved = folder.resolve("saved");
    double[] expected = TinyTraining.losses(training.run("--json --steps 3 --lr 0.02"));

    Cli first =
        training.run(
            "--json --steps 1 --lr 0.02 --device cuda --dtype f32 --ranks 2 --save", saved);
    Cli second =
        Cli.run("train --json --steps 2 --device cuda --ranks 1 --offload --resume --save", saved);
    Cli third = Cli.run("train --json --steps 3 --resume", saved);

    assertThat(
            Stream.of(first, second, third)
                .mapToDouble(run -> TinyTraining.losses(run)[0])
                .toArray())
        .containsExactly(expected, within(1e-4));
  }

  @Test
  @NeedsGpu(cublas = true)
  void aGpuTrainsInBf16UnlessToldOtherwise() {
    assertThat(training.run("--steps 1 --device cuda --ranks 1").succeeded().out())
        .contains("in bf16");
  }

  @Test
  void trainedWeightsGetAFineTuningRateAndAResumedRunKeepsItsOwn() {
    Path saved = folder.resolve("saved");

    assertThat(training.run("--json --steps 1 --save", saved).number("/lr")).isEqualTo(1e-3);
    assertThat(Cli.run("train --json --seq 24 --steps 1 --model", saved).number("/lr"))
        .isEqualTo(1e-5);
    assertThat(Cli.run("train --json --steps 2 --resume", saved).number("/lr")).isEqualTo(1e-3);
  }

  @Test
  void aSampleHasTheSameLossWhateverRoomItsRowsHaveLeft() {
    String ids = "{\"input_ids\": [1, 2, 3, 4, 5, 6, 7], ";
    Path labelled =
        training.write("a.jsonl", ids + "\"labels\": [-100, -100, -100, -100, 5, 6, 7]}");
    Path masked = training.write("b.jsonl", ids + "\"completion_mask\": [0, 0, 0, 0, 1, 1, 1]}");
    String command = "train --json --steps 1 --model";
    Cli alone = Cli.run(command, training.config(), "--seq", 7, "--data", labelled);

    Cli packed = training.run("--json --steps 1 --batch 3 --data", masked);

    assertThat(TinyTraining.losses(packed))
        .containsExactly(TinyTraining.losses(alone), within(1e-6));
    assertThat(packed.number("/labels")).isEqualTo(3 * 3 * 3);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {"--ranks 1", "--ranks 2 --shuffle", "--ranks 4", "--ranks 6 --data-parallel 2"})
  void aBadLineGetsItsMessageOnAnyNumberOfRanks(String ranks) {
    Path data = training.write("a.jsonl", "{\"text\": \"fine\"}\n{\"content\": \"hi\"}");

    training.run(ranks + " --data", data).refused("line 2 of", "needs text or input_ids");
  }

  @Test
  void processesSaveWhatThreadsDo() throws Exception {
    Path ofThreads = folder.resolve("threads");
    Path ofProcesses = folder.resolve("processes");
    training.run("--steps 2 --ranks 2 --save", ofThreads).succeeded();

    Cli run =
        new OtherJvm(folder)
            .under(Mpirun.of(MpiFamily.OPEN_MPI), 2)
            .run(
                Main.class,
                "train --device cpu --json --seq 24 --steps 2 --model",
                folder.resolve("small.json"),
                "--save",
                ofProcesses);

    assertThat(TinyTraining.losses(run)).hasSize(2);
    assertThat(TinyTraining.contents(ofProcesses)).isEqualTo(TinyTraining.contents(ofThreads));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          --seq 1                          | --seq is 1
          --seq 1G --batch 2               | may be at most 1G
          --zero 4                         | --zero is 4
          --data-parallel 3                | must divide the 4 ranks
          --dtype f16                      | f16
          --lr -1                          | --lr is -1.0
          --eps 0                          | --eps is 0.0
          --betas 0.9,1                    | '0.9,1' is not two numbers
          --save-every 2                   | Add --save DIR
          --resume                         | --resume names no folder
          --resume nowhere                 | There is no checkpoint in nowhere
          --model meta-llama/Llama-2-7b-hf | nothing is downloaded
          --data nothing.txt               | Cannot read nothing.txt
          --offload nowhere                | Cannot offload to nowhere
          --save pom.xml                   | it is not a folder
          --seq 64K --memory-limit 1M      | Use --recompute
          """)
  void refusesBadInput(String arguments, String words) {
    Cli.run("train " + arguments).refused(words);
  }

  /**
   * This close to the limit the estimate passes, and the pool refuses, perhaps on one rank only.
   */
  @ParameterizedTest
  @ValueSource(ints = {1, 2000, 6000})
  void aJobJustOverItsMemoryLimitEndsWithOneMessage(int bytesShort) {
    String command = "--json --steps 1 --ranks 3 --batch 8 --recompute";
    long peak = (long) training.run(command).succeeded().number("/peakBytes");

    training.run(command, "--memory-limit", peak - bytesShort).refused("a shorter --seq");
  }

  /** The attention fails the world itself when an allocation of its own is refused. */
  @Test
  void aLackOfMemoryInsideTheAttentionGetsTheSameAdvice() {
    String command = "train --json --steps 1 --ranks 4 --seq 512 --recompute";
    long peak = (long) Cli.run(command).succeeded().number("/peakBytes");

    Cli.run(command, "--memory-limit", peak * 19 / 20).refused("a shorter --seq");
  }

  @Test
  void tellsOfWhatIsProbablyAMistake() throws IOException {
    Path saved = folder.resolve("saved");
    Path data = training.write("a.jsonl", "{\"input_ids\": [1, 2], \"labels\": [-100, -100]}");

    assertThat(training.run("--json --steps 2 --data", data, "--save", saved).messages())
        .singleElement(STRING)
        .contains("Step 1 has no label");
    assertThat(training.run("--json --steps 3 --resume", saved).messages())
        .anyMatch(message -> message.contains("--model is not used"));
    Files.copy(folder.resolve("small.json"), folder.resolve("config.json"));
    assertThat(Cli.run("train --json --seq 8 --steps 1 --model", folder).messages())
        .singleElement(STRING)
        .contains("holds no weights");
  }

  @Test
  void refusesPackedRowsForTheStrategyThatHasNoDocuments() {
    Path data = training.write("a.jsonl", "{\"text\": \"short\"}");

    training.run("--strategy colai --data", data).refused("packs several documents", "colai");
  }

  private static double[] all(Map<String, Object> fields, String prefix) {
    return fields.entrySet().stream()
        .filter(field -> field.getKey().startsWith(prefix))
        .mapToDouble(field -> (double) field.getValue())
        .toArray();
  }
}
