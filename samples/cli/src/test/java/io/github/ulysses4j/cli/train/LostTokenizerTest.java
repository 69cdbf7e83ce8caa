package io.github.ulysses4j.cli.train;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.TinyTraining;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.zip.CRC32C;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The first release's checkpoints say nothing of their tokenizer. */
class LostTokenizerTest {
  @TempDir Path folder;

  private static String config(boolean tied) {
    return """
        {"model_type": "llama", "vocab_size": 300, "hidden_size": 8, "intermediate_size": 12,
         "num_hidden_layers": 1, "num_attention_heads": 2, "tie_word_embeddings": %s}
        """
        .formatted(tied);
  }

  /** Each letter is a token. Spaces are dropped. */
  private static String tokenizer(int a, int b, int c, int d) {
    return """
        {"version": "1.0", "added_tokens": [],
         "model": {"type": "BPE", "merges": [], "vocab": {"a": %d, "b": %d, "c": %d, "d": %d}}}
        """
        .formatted(a, b, c, d);
  }

  private Path train(boolean tied, String dataFile, String options) {
    var training = new TinyTraining(folder);
    Path config = training.write("config.json", config(tied));
    Path data =
        training.write(
            dataFile,
            dataFile.endsWith(".txt")
                ? "ab cd ba dc ".repeat(50)
                : "{\"text\": \"ab cd\"}\n{\"text\": \"ba dc ca bd\"}\n");
    Path saved = folder.resolve("saved");
    Cli.run(
            "train --seq 24 --steps 3 " + options + " --model",
            config,
            "--data",
            data,
            "--save",
            saved)
        .succeeded();
    return saved;
  }

  /** Removes the tokenizer, and every record of whether there was one. */
  private static void forgetTheTokenizer(Path saved) throws IOException {
    Files.deleteIfExists(saved.resolve("tokenizer.json"));
    Path config = saved.resolve("config.json");
    Files.writeString(config, Files.readString(config).replace("ulysses4j_byte_level", "unread"));
    var sum = new CRC32C();
    sum.update(Files.readAllBytes(config));
    Path index = saved.resolve("model.safetensors.index.json");
    Files.writeString(
        index,
        Files.readString(index)
            .replace("\"absent\"", "\"unread\"")
            .replaceFirst("\"tokenizer.json\" : \\d+,", "")
            .replaceFirst("(?<=\"config.json\" : )\\d+", String.valueOf(sum.getValue())));
  }

  /**
   * Within a text file's first piece, the saved data position is the same as if bytes had been
   * read.
   */
  @ParameterizedTest
  @CsvSource({
    "true, a.txt, 0, 1, 2, 299",
    "false, a.txt, 97, 98, 99, 299",
    "true, a.jsonl, 298, 299, 99, 100",
    "true, a.txt, 0, 1, 2, 97"
  })
  void oneThatWasTrainedWithATokenizerIsRefusedWithoutIt(
      boolean tied, String dataFile, int a, int b, int c, int d) throws IOException {
    Files.writeString(folder.resolve("tokenizer.json"), tokenizer(a, b, c, d));
    Path saved = train(tied, dataFile, "--ranks 1");
    forgetTheTokenizer(saved);

    Cli.run("train --ranks 2 --steps 4 --resume", saved)
        .refused("has no tokenizer.json", "trained on other tokens");
  }

  @ParameterizedTest
  @CsvSource({
    "true, a.txt, --seq 24",
    "true, a.jsonl, --seq 10 --batch 3",
    "false, a.jsonl, --seq 7"
  })
  void oneThatWasTrainedOnBytesKeepsItsLossesThoughItsStepChanged(
      boolean tied, String dataFile, String later) throws IOException {
    Path saved = train(tied, dataFile, "--shuffle");
    Cli.run("train --steps 5 " + later + " --resume --save", saved).succeeded();
    assertKeepsItsLosses(saved);
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void asAModelItTakesTextOnlyIfItWasTrainedOnBytes(boolean tied) throws IOException {
    Path saved = train(tied, "a.txt", "--ranks 1");
    forgetTheTokenizer(saved);
    Cli.run("generate --prompt ab --max-tokens 1 --model", saved).succeeded();

    Files.move(saved, folder.resolve("on bytes"));
    Files.writeString(folder.resolve("tokenizer.json"), tokenizer(296, 297, 298, 299));
    forgetTheTokenizer(train(tied, "a.txt", "--ranks 1"));
    Cli.run("generate --prompt ab --max-tokens 1 --model", saved).refused("has no tokenizer.json");
    Cli.run("train --seq 8 --steps 1 --model", saved).refused("has no tokenizer.json");
    Cli.run("generate --prompt-ids 296 --max-tokens 1 --model", saved).succeeded();
  }

  /** Takes steps 6 and 7. */
  private static void assertKeepsItsLosses(Path saved) throws IOException {
    String command = "train --json --steps 7 --resume";
    double[] expected = TinyTraining.losses(Cli.run(command, saved));
    forgetTheTokenizer(saved);

    assertThat(TinyTraining.losses(Cli.run(command, saved))).hasSize(2).isEqualTo(expected);
  }

  /**
   * With a tied head, the token that the model still predicts has the largest optimizer moments.
   */
  @ParameterizedTest
  @ValueSource(ints = {90, 256})
  void aModelThatFirstLearnedAnotherTokenKeepsItsLosses(int id) throws IOException {
    var training = new TinyTraining(folder);
    Path first = folder.resolve("first");
    Path saved = folder.resolve("saved");
    Cli.run(
            "train --ranks 1 --seq 8 --steps 60 --lr 0.3 --model",
            training.write("config.json", config(true)),
            "--data",
            training.write(
                "first.jsonl",
                "{\"text\": \"X\"}\n{\"input_ids\": %s}\n".formatted(Collections.nCopies(7, id))),
            "--save",
            first)
        .succeeded();
    Path data = training.write("a.txt", "The tide is out, and we wait. ".repeat(20));
    Cli.run("train --seq 24 --steps 3 --model", first, "--data", data, "--save", saved).succeeded();
    Cli.run("train --steps 5 --batch 2 --resume --save", saved).succeeded();

    assertKeepsItsLosses(saved);
  }

  /**
   * A checkpoint's fingerprint covers only the first file's start, and the text just before the
   * saved data position.
   */
  @Test
  void oneWhoseSecondFileWasReplacedKeepsItsLosses() throws IOException {
    var training = new TinyTraining(folder);
    Path saved = folder.resolve("saved");
    Cli.run(
            "train --seq 256 --steps 5 --model",
            training.write("config.json", config(false)),
            "--data",
            training.write("a.txt", "ab cd ba dc ".repeat(90)),
            "--data",
            training.write("b.txt", "xy".repeat(50)),
            "--save",
            saved)
        .succeeded();
    training.write("b.txt", "z".repeat(100));

    assertKeepsItsLosses(saved);
  }
}
