package io.github.ulysses4j.cli.console;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;

import io.github.ulysses4j.cli.Cli;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ReportFilesTest {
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
    ReportFiles files = ReportFiles.at(folder + "/" + output, "compare", "csv", null);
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
    var files = new ReportFiles(page, folder.resolve("gone/a.csv"), null);
    assertThatIOException().isThrownBy(() -> files.write("new", "")).withMessageContaining("a.csv");
    assertThat(page).hasContent("old");
    assertThat(folder.toFile().list()).containsExactly("a.html");
  }

  @Test
  void writesThroughALink() throws IOException {
    Path link = Files.createSymbolicLink(folder.resolve("a.html"), Path.of("real"));
    ReportFiles.at(link.toString(), "compare", "csv", null).write("page", "");
    assertThat(link).isSymbolicLink().hasContent("page");
  }
}
