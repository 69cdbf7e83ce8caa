package io.github.ulysses4j.cli.console;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.TinyTraining;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class ReportFilesTest {
  private static final ReportFiles.Kind KIND =
      new ReportFiles.Kind("compare", "csv", start -> start.startsWith("figures"));

  @TempDir Path folder;

  @ParameterizedTest
  @CsvSource({
    "a.html, a.html, a.csv",
    "a.b.HTM, a.b.HTM, a.b.csv",
    "a.csv, a.html, a.csv",
    "., compare.html, compare.csv",
    "new, new/compare.html, new/compare.csv",
    "v1.2/, v1.2/compare.html, v1.2/compare.csv"
  })
  void eitherFileOrAFolderNamesBoth(String output, String page, String csv) throws IOException {
    ReportFiles files = ReportFiles.at(folder + "/" + output, KIND, null);
    assertThat(folder).isEmptyDirectory();
    files.write("page", "figures");
    assertThat(folder.resolve(page)).hasContent("page");
    assertThat(folder.resolve(csv)).hasContent("figures");
  }

  @ParameterizedTest
  @CsvSource({
    "a.pdf, ends in .html or .csv",
    "missing/a.html, does not exist",
    "plain, is not a folder",
    "taken.html, is a directory"
  })
  void refusesWhatCouldNotBeWritten(String output, String problem) throws IOException {
    Files.createFile(folder.resolve("plain"));
    Files.createDirectory(folder.resolve("taken.csv"));
    Cli.run("compare -o", folder.resolve(output)).refused(problem);
  }

  @Test
  void aFailureLeavesTheOldReportAndNoOtherFile() throws IOException {
    Path page = Files.writeString(folder.resolve("a.html"), "old");
    ReportFiles files = ReportFiles.at(page.toString(), KIND, null);
    Files.createSymbolicLink(folder.resolve("a.csv"), Path.of("gone/a.csv"));
    assertThatIOException().isThrownBy(() -> files.write("new", "")).withMessageContaining("a.csv");
    assertThat(page).hasContent("old");
    assertThat(folder.toFile().list()).containsExactlyInAnyOrder("a.html", "a.csv");
  }

  @ParameterizedTest
  @CsvSource({
    "compare, a.html, a.csv",
    "compare, a.csv, a.html",
    "compare, ., compare.csv",
    "eval, a.html, a.json",
    "eval, a.json, a.html",
    "eval, ., eval.html"
  })
  void replacesNoOtherFileThatTheUserDidNotName(String command, String output, String other)
      throws IOException {
    Path file = Files.writeString(folder.resolve(other), "{\"scores\": []}");
    Cli.run(command + " -o", folder.resolve(output)).refused(other, "not a report of " + command);
    assertThat(file).hasContent("{\"scores\": []}");
  }

  @Test
  void replacesNoFileOfTheModelEvenByName() throws IOException {
    Path config = Files.move(new TinyTraining(folder).config(), folder.resolve("config.json"));
    String before = Files.readString(config);
    Cli.run("eval --model", folder, "-o", config).refused("config.json", "not a report of eval");
    assertThat(config).hasContent(before);
  }

  @Test
  void keepsAFileThatAppearsDuringTheRun() throws IOException {
    ReportFiles files = ReportFiles.at(folder + "/a.html", KIND, null);
    Path late = Files.writeString(folder.resolve("a.csv"), "the user's");
    assertThatThrownBy(() -> files.write("page", "figures")).hasMessageContaining("not a report");
    assertThat(late).hasContent("the user's");
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "eval --task loss --samples 1",
        "compare --strategies ulysses --repeat 1 --warm-up 0 --no-predictions"
      })
  void replacesAnEarlierReport(String command) throws IOException {
    Cli.run(command + " --ranks 1 --lengths 16 -o", folder).succeeded();
    Map<String, ByteBuffer> first = TinyTraining.contents(folder);
    Cli.run(command + " --ranks 1 --lengths 32 -o", folder).succeeded();
    assertThat(TinyTraining.contents(folder))
        .hasSize(2)
        .doesNotContainValue(first.values().iterator().next());
  }

  @Test
  void writesThroughALink() throws IOException {
    Path link = Files.createSymbolicLink(folder.resolve("a.html"), Path.of("real"));
    ReportFiles.at(link.toString(), KIND, null).write("page", "");
    assertThat(link).isSymbolicLink().hasContent("page");
  }
}
