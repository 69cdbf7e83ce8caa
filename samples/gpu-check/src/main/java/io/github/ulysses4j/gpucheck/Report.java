package io.github.ulysses4j.gpucheck;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.annotation.JsonPropertyOrder;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.List;
import java.util.stream.Stream;

/**
 * The results so far. Its components are the fields of report.json.
 *
 * @param complete whether the check ran to its end
 */
@JsonPropertyOrder("passed")
record Report(
    boolean complete,
    String revision,
    String started,
    long seconds,
    List<String> notes,
    Survey machine,
    List<SuiteResult> suites,
    List<Timings.Row> timings) {

  /** Tells whether something ran, and nothing failed. */
  @JsonProperty
  boolean passed() {
    return complete
        && machine.problem().isEmpty()
        && statuses().noneMatch(Status::isFailure)
        && statuses().anyMatch(Status.PASSED::equals);
  }

  String summary() {
    return "%s: %d tests passed, %d failed and %d were skipped, in %d s."
        .formatted(
            verdict(),
            suites.stream().mapToInt(SuiteResult::passed).sum(),
            suites.stream().mapToInt(suite -> suite.failures().size()).sum(),
            suites.stream().mapToInt(SuiteResult::skippedCount).sum(),
            seconds);
  }

  void saveIn(Path folder) throws IOException {
    String json = Json.MAPPER.writerWithDefaultPrettyPrinter().writeValueAsString(this);
    replace(folder.resolve("report.json"), json + "\n");
    replace(folder.resolve("report.md"), Markdown.of(this));
  }

  private String verdict() {
    if (!complete) {
      return "UNFINISHED";
    }
    if (machine.problem().isEmpty() && statuses().allMatch(Status.SKIPPED::equals)) {
      return "NOTHING RAN";
    }
    return passed() ? "PASSED" : "FAILED";
  }

  private Stream<Status> statuses() {
    return Stream.concat(
        suites.stream().map(SuiteResult::status), timings.stream().map(Timings.Row::status));
  }

  /** Synced before the rename, since a fault of the GPU can take the machine down. */
  private static void replace(Path file, String text) throws IOException {
    Path draft = file.resolveSibling("." + file.getFileName() + ProcessHandle.current().pid());
    try {
      Files.deleteIfExists(draft);
      Files.write(
          draft, text.getBytes(UTF_8), StandardOpenOption.CREATE_NEW, StandardOpenOption.SYNC);
      Files.move(draft, file, StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(draft);
    }
  }
}
