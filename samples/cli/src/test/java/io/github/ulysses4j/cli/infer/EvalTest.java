package io.github.ulysses4j.cli.infer;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.TinyTraining;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class EvalTest {
  @TempDir Path folder;
  private TinyTraining training;

  @BeforeEach
  void setUp() {
    training = new TinyTraining(folder);
  }

  private Cli eval(Object model, String arguments) {
    return Cli.run("eval --ranks 2 " + arguments, "--model", model, "-o", folder);
  }

  @Test
  void anUntrainedModelFindsNoNeedleAtAnyDepth() throws IOException {
    Cli run = eval(training.config(), "--task multikey --lengths 300,256 --samples 5").succeeded();

    assertThat(run.out().lines().map(line -> line.strip().replaceAll(" +", " ")))
        .containsExactly(
            "length samples accuracy depth 0% depth 25% depth 50% depth 75% depth 100%",
            "256 5 0.0% 0.0% 0.0% 0.0% 0.0% 0.0%", "300 5 0.0% 0.0% 0.0% 0.0% 0.0% 0.0%");
    assertThat(Cli.flatten(Files.readString(folder.resolve("eval.json"))))
        .containsEntry("/scores/11/series", "depth 100%")
        .containsEntry("/scores/11/length", 300.0);
    assertThat(folder.resolve("eval.html")).content().contains("\"metric\":\"accuracy\"");
  }

  @Test
  void lossByPositionAveragesToTheLossOfTraining() {
    Path book = training.write("book.txt", "The tide came in twice.\n");
    double expected = TinyTraining.losses(training.run("--json --steps 1 --data", book))[0];

    Map<String, Object> report =
        eval(training.config(), "--json --task loss --lengths 8,24 --chunk 5 --data " + book)
            .succeeded()
            .json();

    assertThat(report)
        .containsEntry("/scores/0/samples", 7.0)
        .containsEntry("/scores/1/samples", 16.0);
    assertThat(
            (7 * (double) report.get("/scores/0/score")
                    + 16 * (double) report.get("/scores/1/score"))
                / 23)
        .isCloseTo(expected, within(1e-5));
  }

  /** The model has learnt one line by heart, so it replies " B" to anything. */
  @Test
  void questionsAreScoredBySetAndNamesStayText() throws IOException {
    Path model = folder.resolve("model");
    Path lesson = training.write("lesson.txt", "Answer: B\n".repeat(50));
    training.run("--ranks 1 --steps 120 --lr 0.03 --data " + lesson + " --save", model).succeeded();
    String line = "{\"context\": \"%s\", \"input\": \"Who?\", %s}\r\n";
    String context = "Fog. ".repeat(60);
    Path first =
        training.write(
            "a.jsonl",
            line.formatted(context, "\"dataset\": \"</script>\", \"answers\": [\"b c\"]") + "\r\n");
    Path second =
        training.write(
            "longbook_choice_eng.jsonl",
            line.formatted(context, "\"answer\": [\"y\"], \"options\": [\"x\", \"y\"]")
                + line.formatted("", "\"answer\": [\"x\"], \"options\": [\"x\", \"y\"]"));

    Cli run = eval(model, "--json --task qa --lengths 160,1K --data " + first + " " + second);

    assertThat(run.succeeded().json())
        .containsEntry("/metric", "f1 or accuracy")
        .containsEntry("/scores/1/series", "</script>")
        .containsEntry("/scores/1/score", 2 / 3.0)
        .containsEntry("/scores/5/series", "longbook_choice_eng")
        .containsEntry("/scores/5/score", 0.5);
    assertThat(run.err())
        .contains("3 of the 3 prompts are shorter than 1024")
        .doesNotContain("than 160");
    assertThat(Files.readString(folder.resolve("eval.html"))).doesNotContain("\"</script>");
  }

  @Test
  void aLossThatIsNotFiniteFailsTheRun() throws IOException {
    Path source = Path.of("../transformer/src/test/resources/model-cases/tiny-llama");
    Path model = Files.createDirectory(folder.resolve("model"));
    Files.copy(source.resolve("config.json"), model.resolve("config.json"));
    byte[] weights = Files.readAllBytes(source.resolve("model.safetensors"));
    Arrays.fill(weights, weights.length - 4, weights.length, (byte) 0xff); // a NaN
    Files.write(model.resolve("model.safetensors"), weights);

    Cli run = Cli.run("eval --json --task loss --lengths 8,16", "--model", model, "-o", folder);

    assertThat(run.status()).isEqualTo(1);
    assertThat(run.messages().getLast()).contains("loss is not finite at the lengths [8, 16]");
    assertThat(run.json()).containsEntry("/scores/0/score", "null").containsEntry("/ranks", 1.0);
  }

  @Test
  void trainingOnATaskResumes() {
    String options =
        "train --json --ranks 1 --seq 128 --data task:needle --model " + training.config();
    Path saved = folder.resolve("saved");
    double[] whole = TinyTraining.losses(Cli.run(options + " --steps 3"));
    Cli.run(options + " --steps 2 --save", saved).succeeded();

    assertThat(TinyTraining.losses(Cli.run("train --json --ranks 1 --steps 3 --resume", saved)))
        .containsExactly(whole[2]);
    training.run("--data task:needle").refused("a row has 24", "Raise --seq");
    training.run("--data task:nedle").refused("There is no task:nedle");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          --lengths 50                     | The length 50 is too short
          --lengths 17M                    | up to 16M
          --task qa                        | Add --data
          --task qa --data pom.xml         | not JSON Lines
          --task loss --lengths 2M         | but the longest length is 2,097,152
          --task loss --lengths 1,2        | no token to predict
          --task loss --templates x        | has no prompts
          --data nowhere                   | Cannot read nowhere
          --lengths 1M --memory-limit 1M   | A rank needs
          """)
  void badInputIsRefusedAndWritesNothing(String arguments, String message) {
    eval(training.config(), arguments).refused(message);
    assertThat(folder.resolve("eval.html")).doesNotExist();
  }
}
