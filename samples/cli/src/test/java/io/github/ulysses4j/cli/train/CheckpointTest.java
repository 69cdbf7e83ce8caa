package io.github.ulysses4j.cli.train;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.Main;
import io.github.ulysses4j.cli.OtherJvm;
import io.github.ulysses4j.cli.Tensors;
import io.github.ulysses4j.cli.TinyTraining;
import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Tensor;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CheckpointTest {
  @TempDir Path folder;
  private TinyTraining training;
  private Path saved;

  @BeforeEach
  void setUp() {
    training = new TinyTraining(folder);
    saved = folder.resolve("saved");
  }

  @ParameterizedTest
  @ValueSource(strings = {"--dtype f32 --zero 0", "--dtype bf16 --shuffle --seed 5 --offload"})
  void aResumedRunEndsWithTheBitsOfAnUnbrokenOne(String options) throws IOException {
    Path data = training.write("a.jsonl", lines(20));
    Path unbroken = folder.resolve("unbroken");
    String command = "--ranks 3 --warmup 3 --resume " + options;
    training.run(command + " --steps 6 --data", data, "--save", unbroken).succeeded();

    for (int steps : List.of(0, 1, 4, 6, 6)) {
      training.run(command + " --data", data, "--steps", steps, "--save", saved).succeeded();
    }

    assertThat(TinyTraining.contents(saved)).isEqualTo(TinyTraining.contents(unbroken));
  }

  @ParameterizedTest
  @ValueSource(strings = {"--ranks 1", "--ranks 3 --zero 1", "--ranks 4 --data-parallel 4"})
  void resumesOnOtherRanksWithItsOwnSettings(String ranks) {
    String command = "--json --lr 0.02 --betas 0.8,0.9 --batch 2 --data-parallel 2 --steps";
    double[] expected = TinyTraining.losses(training.run(command, 5));
    training.run(command, 2, "--save", saved).succeeded();

    Cli run = Cli.run("train --json --steps 5 " + ranks + " --resume", saved);

    assertThat(TinyTraining.losses(run))
        .containsExactly(Arrays.copyOfRange(expected, 2, 5), within(1e-5));
  }

  @Test
  void aNewModelThatHasSeenOnlyIdsRefusesText() throws IOException {
    String config = Files.readString(training.config()).replace("256", "300");
    Path model = training.write("wider.json", config);
    Path ids = training.write("ids.jsonl", "{\"input_ids\": [1, 299, 7, 280]}\n");
    Cli.run("train --seq 4 --steps 1 --model", model, "--data", ids, "--save", saved).succeeded();

    Cli.run("generate --max-tokens 1 --prompt hello --model", saved).refused("tokenizer");
    Cli.run("generate --max-tokens 1 --prompt-ids 1,299 --model", saved).succeeded();
  }

  @Test
  void resumingDeletesTheDraftsOfAKilledRunAndNoOtherFile() throws IOException {
    training.run("--steps 1 --save", saved).succeeded();
    Files.writeString(saved.resolve("notes.tmp"), "the user's");
    Map<String, ByteBuffer> before = TinyTraining.contents(saved);
    for (Path place : List.of(saved, saved.resolve("training"))) {
      Files.writeString(place.resolve(".ulysses4j-" + UUID.randomUUID() + ".tmp"), "half");
    }

    training.run("--steps 1 --resume --save", saved).succeeded();

    assertThat(TinyTraining.contents(saved)).isEqualTo(before);
  }

  /**
   * Never rewrite this checkpoint: users have ones like it. The losses come from the release that
   * wrote it.
   */
  @Test
  void aCheckpointOfFormatOneResumes() {
    Cli run = Cli.run("train --json --steps 5 --resume src/test/resources/checkpoint-format-1");

    assertThat(TinyTraining.losses(run))
        .containsExactly(new double[] {5.4827508, 5.3353960, 5.1088582}, within(1e-5));
  }

  /** The release that wrote this checkpoint read bytes unless there was a tokenizer.json. */
  @Test
  void aRunThatReadBytesBesideASentencePieceModelKeepsItsLosses() throws IOException {
    Path old = Path.of("src/test/resources/checkpoint-format-1");
    try (var files = Files.walk(old)) {
      for (Path file : files.toList()) {
        Files.copy(file, saved.resolve(old.relativize(file)));
      }
    }
    Path pieces = Path.of("../transformer/src/test/resources/torch-cases/tokenizer.model");
    Files.copy(pieces, saved.resolve("tokenizer.model"));

    Cli first = Cli.run("train --json --steps 3 --resume --save", saved);
    Cli second = Cli.run("train --json --steps 5 --resume --save", saved);

    assertThat(TinyTraining.losses(first)).containsExactly(new double[] {5.4827508}, within(1e-5));
    assertThat(TinyTraining.losses(second))
        .containsExactly(new double[] {5.3353960, 5.1088582}, within(1e-5));
  }

  /** Never rewrite this checkpoint either. It was saved in the middle of a sample. */
  @Test
  void aRunThatBeganByCuttingSamplesKeepsItsLosses() {
    Path data =
        training.write(
            "a.jsonl",
            """
            {"input_ids": [1, 2, 3, 4, 5, 6, 7], "labels": [-100, -100, -100, -100, 5, 6, 7]}
            {"input_ids": [8, 9, 10, 11, 12, 13], "completion_mask": [0, 0, 0, 1, 1, 1]}
            """);
    String old = "src/test/resources/checkpoint-format-1-labelled";

    Cli first = Cli.run("train --json --steps 3 --resume", old, "--data", data, "--save", saved);
    Cli second = Cli.run("train --json --steps 5 --resume --save", saved);

    assertThat(TinyTraining.losses(first)).containsExactly(new double[] {2.6538287}, within(1e-5));
    assertThat(TinyTraining.losses(second))
        .containsExactly(new double[] {2.5868416, 2.5779136}, within(1e-5));
    assertThat(second.messages()).singleElement().asString().contains("cuts labelled samples");
  }

  /**
   * Never rewrite this checkpoint either. A new run would tokenize differently: its tokenizer class
   * would rebuild the tokenizer, its files name two end tokens, and its text has a start and an end
   * token already.
   */
  @Test
  void aRunKeepsTheTokenIdsThatItBeganWith() {
    Path data = training.write("a.jsonl", "{\"text\": \" a b\"}\n{\"text\": \"<s>b a</s>\"}\n");
    String old = "src/test/resources/checkpoint-format-1-text";

    Cli first = Cli.run("train --json --steps 3 --resume", old, "--data", data, "--save", saved);
    Cli second = Cli.run("train --json --steps 5 --resume --save", saved);

    assertThat(TinyTraining.losses(first)).containsExactly(new double[] {1.7367405}, within(1e-5));
    assertThat(TinyTraining.losses(second))
        .containsExactly(new double[] {1.5512352, 1.5135850}, within(1e-5));
  }

  @Test
  void resumesOnlyWithTheTokenizerAndGenerationFilesOfTheRun() throws IOException {
    Path settings = training.write("generation_config.json", "{\"top_k\": 7}");
    training.run("--steps 1 --save", saved).succeeded();
    Path copy = saved.resolve("generation_config.json");

    Files.writeString(copy, "{}");
    Cli.run("train --resume", saved).refused("generation_config.json does not match");
    Files.delete(copy);
    Cli.run("train --resume", saved).refused("generation_config.json is missing");
    Files.copy(settings, copy);
    Files.writeString(saved.resolve("tokenizer.json"), "{}");
    Cli.run("train --resume", saved).refused("tokenizer.json was added");
    Files.delete(saved.resolve("tokenizer.json"));
    assertThat(TinyTraining.losses(Cli.run("train --json --steps 2 --resume", saved))).hasSize(1);
  }

  @Test
  void aModelOfPyTorchAndSentencePieceFilesIsSavedAsSafetensorsWithItsTokenizer()
      throws IOException {
    Path cases = Path.of("../transformer/src/test/resources/torch-cases");
    Path model = Files.createDirectory(folder.resolve("model"));
    for (String name : List.of("config.json", "tokenizer.model", "views/pytorch_model.bin")) {
      Files.copy(cases.resolve(name), model.resolve(Path.of(name).getFileName()));
    }
    Path data = training.write("a.txt", "ab ba abba");
    Cli.run("train --ranks 2 --seq 4 --steps 0 --model", model, "--data", data, "--save", saved)
        .succeeded();

    assertThat(saved).isDirectoryNotContaining("glob:**.bin");
    Map<String, Tensor> expected = Tensors.read(cases.resolve("expected.safetensors"));
    for (int i = 1; i <= 2; i++) {
      Tensors.read(saved.resolve("model-step0-0000" + i + "-of-00002.safetensors"))
          .forEach(
              (name, tensor) ->
                  assertThat(tensor.toFloatArray())
                      .isEqualTo(Objects.requireNonNull(expected.remove(name)).toFloatArray()));
    }
    assertThat(expected).isEmpty();
    Path copy = saved.resolve("tokenizer.model");
    assertThat(copy).hasSameBinaryContentAs(model.resolve("tokenizer.model"));
    assertThat(TinyTraining.losses(Cli.run("train --json --steps 1 --resume", saved))).hasSize(1);
    Files.writeString(copy, "other");
    Cli.run("train --resume", saved).refused("tokenizer.model does not match");
    Files.delete(copy);
    Cli.run("train --resume", saved).refused("tokenizer.model is missing");
  }

  @Test
  void aTokenizersNamedChatTemplatesGoAlong() throws IOException {
    String name = "additional_chat_templates/tool_use.jinja";
    Files.createDirectory(folder.resolve("additional_chat_templates"));
    training.write(name, "{{ tools }}");
    Path ids = training.write("ids.jsonl", "{\"input_ids\": [1, 2, 3]}\n");
    training.run("--steps 1 --data", ids, "--save", saved).succeeded();

    assertThat(saved.resolve(name)).hasContent("{{ tools }}");
    Files.delete(saved.resolve(name));
    Cli.run("train --resume", saved).refused("tool_use.jinja is missing");
  }

  @ParameterizedTest
  @ValueSource(strings = {"--save", "--resume --save"})
  void aCheckpointThatLostItsIndexIsLeftAsItIs(String options) throws IOException {
    training.run("--steps 1 --save", saved).succeeded();
    Files.delete(saved.resolve("model.safetensors.index.json"));
    Map<String, ByteBuffer> before = TinyTraining.contents(saved);

    training.run("--steps 2 " + options, saved).refused("but not its model.safetensors.index");

    assertThat(TinyTraining.contents(saved)).isEqualTo(before);
  }

  @ParameterizedTest
  @ValueSource(strings = {"config.json", "tokenizer.json", "notes.txt", "training/notes.txt"})
  void aFailedRunsLockDoesNotOpenTheFolderToOthers(String name) throws IOException {
    assertThat(training.run("--steps 3 --lr 1e38 --save", saved).status()).isEqualTo(1);
    Files.writeString(saved.resolve(name), "the user's");
    Map<String, ByteBuffer> before = TinyTraining.contents(saved);

    training.run("--steps 1 --save", saved).refused("holds other files, such as " + name);

    assertThat(TinyTraining.contents(saved)).isEqualTo(before);
    Files.delete(saved.resolve(name));
    training.run("--steps 1 --save", saved).succeeded();
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "config.json",
        "model-step1-00002-of-00002.safetensors",
        "training/means-step1-00001-of-00002.safetensors",
        "training/state-step1.json"
      })
  void refusesADamagedOrMissingFile(String name) throws IOException {
    training.run("--steps 1 --save", saved).succeeded();
    byte[] bytes = Files.readAllBytes(saved.resolve(name));
    bytes[bytes.length - 5] ^= 1;

    Files.write(saved.resolve(name), bytes);
    Cli.run("train --steps 2 --resume", saved).refused(name, "does not match its checksum");
    Files.delete(saved.resolve(name));
    Cli.run("train --steps 2 --resume", saved).refused(name, "no such file");
  }

  @Test
  void refusesANewerFormatAndOtherData() throws IOException {
    training.run("--steps 1 --save", saved).succeeded();
    Cli.run("train --steps 2 --resume", saved, "--data", training.write("a.jsonl", lines(9)))
        .refused("The data is not what the checkpoint was trained on");

    Path index = saved.resolve("model.safetensors.index.json");
    Files.writeString(index, Files.readString(index).replace("\"format\" : 1", "\"format\" : 2"));

    Cli.run("train --resume", saved).refused("format is 2", "Use the newer one");
  }

  @Test
  void overwritesNeitherAnotherRunNorOtherFiles() throws IOException {
    training.run("--steps 1 --save", saved).succeeded();
    Map<String, ByteBuffer> before = TinyTraining.contents(folder);

    training.run("--steps 2 --save", saved).refused("holds step 1 of a run", "--resume");
    training.run("--steps 2 --save", folder).refused("holds other files");

    assertThat(TinyTraining.contents(folder)).isEqualTo(before);
  }

  @ParameterizedTest
  @ValueSource(ints = {3, 9})
  void aLossThatIsNotFiniteStopsTheRunBeforeItOverwritesAnything(int steps) throws IOException {
    training.run("--steps 2 --save", saved).succeeded();
    Map<String, ByteBuffer> before = TinyTraining.contents(saved);

    Cli run = Cli.run("train --lr 1e38 --save-every 1 --resume --steps", steps, "--save", saved);

    assertThat(run.status()).isEqualTo(1);
    assertThat(run.messages())
        .singleElement()
        .asString()
        .contains("not finite", "step 2 is untouched");
    assertThat(TinyTraining.contents(saved)).isEqualTo(before);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 4})
  void aBadLineDeepInTheDataSavesTheRunAndCanBeMended(int ranks) {
    String start = lines(200) + " ".repeat(16 << 20) + "\n";
    Path data = training.write("a.jsonl", start + "{\"text\": }\n");

    Cli run =
        training.run("--json --batch 20 --steps 8 --data", data, "--ranks", ranks, "--save", saved);

    assertThat(run.status()).isEqualTo(2);
    assertThat(run.messages())
        .singleElement()
        .asString()
        .contains("line 202 of", "Step %d is saved".formatted(run.out().lines().count()));
    training.write("a.jsonl", start + lines(1));
    Cli resumed = Cli.run("train --json --ranks 1 --resume", saved).succeeded();
    assertThat(TinyTraining.each(resumed, "/step"))
        .startsWith(run.out().lines().count() + 1.0)
        .endsWith(8);
    assertThat(run.out()).isNotEmpty();
  }

  @Test
  void aSignalEndsTheRunWithWordOfWhatIsSaved() throws Exception {
    training.run("--steps 1 --save", saved).succeeded();

    Cli run =
        new OtherJvm(folder)
            .stoppedWhen(() -> folder.resolve("out").toFile().length() > 0)
            .run(Main.class, "train --device cpu --json --steps 100000 --resume --save", saved);

    assertThat(run.status()).isEqualTo(128 + 15);
    assertThat(run.messages()).singleElement().asString().contains("signal", "Step 1 is saved in");
  }

  @Test
  void weightsThatAnotherProgramSavedIntoTheFolderAreAModel() throws IOException {
    training.run("--steps 1 --save", saved).succeeded();
    String command = "train --json --seq 24 --steps 1 --model";
    double[] expected = TinyTraining.losses(Cli.run(command, saved));
    var weights = new HashMap<String, Tensor>();
    for (int i = 1; i <= 2; i++) {
      weights.putAll(Tensors.read(saved.resolve("model-step1-0000" + i + "-of-00002.safetensors")));
    }

    Safetensors.write(saved.resolve("model.safetensors"), weights, Map.of());

    assertThat(TinyTraining.losses(Cli.run(command, saved))).isEqualTo(expected);
    Cli.run("train --steps 2 --resume --save", saved).refused("would be loaded in place of");
  }

  private static String lines(int count) {
    return IntStream.range(0, count)
        .mapToObj(i -> "{\"text\": \"Entry %d%s\"}\n".formatted(i, "!".repeat(i % 7)))
        .collect(Collectors.joining());
  }
}
