package io.github.ulysses4j.cli;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;

/** Runs {@code train} on a model so small that a step takes no time. */
public record TinyTraining(Path folder) {
  private static final String CONFIG =
      """
      {"model_type": "llama", "vocab_size": 256, "hidden_size": 8, "intermediate_size": 12,
       "num_hidden_layers": 1, "num_attention_heads": 2, "tie_word_embeddings": true}
      """;

  /** Starts from random weights, on rows of 24 tokens. */
  public Cli run(String arguments, Object... more) {
    Object[] all = Stream.concat(Arrays.stream(more), Stream.of("--model", config())).toArray();
    return Cli.run("train --seq 24 " + arguments, all);
  }

  public Path config() {
    return write("small.json", CONFIG);
  }

  public Path write(String name, String text) {
    try {
      return Files.writeString(folder.resolve(name), text);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Returns a field of each step that a run with {@code --json} printed. */
  public static double[] each(Cli run, String field) {
    return run.out().lines().mapToDouble(line -> (double) Cli.flatten(line).get(field)).toArray();
  }

  public static double[] losses(Cli run) {
    return each(run.succeeded(), "/loss");
  }

  /** Returns the bytes of a folder's files, by their paths within it. */
  public static Map<String, ByteBuffer> contents(Path folder) throws IOException {
    var contents = new TreeMap<String, ByteBuffer>();
    try (Stream<Path> files = Files.walk(folder)) {
      for (Path file : files.filter(Files::isRegularFile).toList()) {
        contents.put(folder.relativize(file).toString(), ByteBuffer.wrap(Files.readAllBytes(file)));
      }
    }
    return contents;
  }
}
