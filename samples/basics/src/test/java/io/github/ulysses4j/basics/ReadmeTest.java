package io.github.ulysses4j.basics;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;

class ReadmeTest {
  private static final Path README = Path.of("../../README.md");
  private static final Path SAMPLE =
      Path.of("src/main/java/io/github/ulysses4j/basics/Sample1Ulysses.java");

  @Test
  void showsTheFirstSampleAsItIsCompiled() throws IOException {
    List<String> source = unindented(SAMPLE);
    assertThat(source).containsSubsequence("// @start region=readme", "// @end");
    List<String> body =
        source.subList(source.indexOf("// @start region=readme") + 1, source.indexOf("// @end"));

    assertThat(body).hasSizeBetween(1, 30);
    assertThat(unindented(README)).containsSequence(body);
  }

  private static List<String> unindented(Path file) throws IOException {
    return Files.readAllLines(file).stream().map(String::strip).toList();
  }
}
