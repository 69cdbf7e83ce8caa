package io.github.ulysses4j.basics;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class DocSnippetsTest {
  private static final Path ROOT = Path.of("../..");
  private static final Path SAMPLES = Path.of("src/main/java/io/github/ulysses4j/basics");

  @ParameterizedTest
  @CsvSource({
    "README.md, Sample01Ulysses, readme, 30",
    "docs/embedding.md, Sample03OwnMemory, attention, 10",
    "docs/embedding.md, Sample10OwnStream, attention, 10",
    "docs/embedding.md, Sample11OwnTransport, attention, 10",
    "docs/inference.md, Sample12KvCache, cache, 11"
  })
  void pageShowsAShortSampleAsItIsCompiled(String page, String sample, String region, int mostLines)
      throws IOException {
    List<String> source = unindented(SAMPLES.resolve(sample + ".java"));
    String start = "// @start region=" + region;
    assertThat(source).containsSubsequence(start, "// @end");
    List<String> body = source.subList(source.indexOf(start) + 1, source.indexOf("// @end"));

    assertThat(body).hasSizeBetween(1, mostLines);
    assertThat(unindented(ROOT.resolve(page))).containsSequence(body);
  }

  private static List<String> unindented(Path file) throws IOException {
    return Files.readAllLines(file).stream().map(String::strip).toList();
  }
}
