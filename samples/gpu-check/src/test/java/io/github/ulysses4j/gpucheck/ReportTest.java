package io.github.ulysses4j.gpucheck;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import io.github.ulysses4j.gpucheck.process.Children;
import io.github.ulysses4j.gpucheck.process.Json;
import io.github.ulysses4j.gpucheck.process.Status;
import io.github.ulysses4j.gpucheck.suite.SuiteResult;
import io.github.ulysses4j.gpucheck.timing.Measurement;
import io.github.ulysses4j.gpucheck.timing.PointResult;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ReportTest {
  private static final String DOCTOR =
      """
      {"gpus": [{"name": "Some GPU", "computeCapability": 80, "totalBytes": 1073741824}],
       "libraries": [{"name": "NCCL", "version": "2.30.1", "path": "/lib/libnccl.so.2"}],
       "missing": [{"what": "cuBLAS", "remedy": "Install it."}],
       "cudaKernels": true, "selfCheck": {"passed": true}}
      """;

  @TempDir Path logs;
  @TempDir Path output;

  @Test
  void leavesTheReportInTwoFormsAndOneArchiveOfLogs() throws Exception {
    Path temporary;
    try (var folder = new OutputFolder(output)) {
      temporary = folder.logs;
      Files.writeString(temporary.resolve("a.err"), "what it said");
      folder.save(report(true, List.of(timing(Status.PASSED)), Status.PASSED));
    }
    assertThat(temporary).doesNotExist();
    assertThat(output.toFile().list())
        .containsExactlyInAnyOrder("report.json", "report.md", "logs.zip");
    try (var archive = FileSystems.newFileSystem(output.resolve("logs.zip"))) {
      assertThat(Files.readString(archive.getPath("logs/a.err"))).isEqualTo("what it said");
    }
    JsonNode json = Json.MAPPER.readTree(output.resolve("report.json").toFile());
    assertThat(json.get("passed").asBoolean()).isTrue();
    assertThat(json.at("/timings/0/measurements/0/seconds").asDouble()).isEqualTo(0.002);
    assertThat(json.at("/machine/doctor/gpus/0/name").asText()).isEqualTo("Some GPU");
    assertThat(output.resolve("report.md"))
        .content()
        .contains(
            "GPU 0: Some GPU, sm_80, 1024 MiB",
            "NCCL: 2.30.1",
            "Missing cuBLAS: Install it.",
            "| suite | 2 | No \\| cuBLAS |",
            "| forward d64 | 2.000 ms, 500 TFLOP/s, cuda-sm90 | SKIPPED |",
            "No module named torch");
  }

  @Test
  void aFailureOfOurOwnTimingFailsTheCheck() {
    assertThat(report(true, List.of(timing(Status.FAILED)), Status.PASSED).passed()).isFalse();
  }

  @ParameterizedTest
  @CsvSource({
    "true, PASSED, SKIPPED, PASSED",
    "false, PASSED, PASSED, UNFINISHED",
    "true, SKIPPED, SKIPPED, NOTHING RAN",
    "true, PASSED, FAILED, FAILED",
    "true, PASSED, TIMED_OUT, FAILED",
    "true, PASSED, CRASHED, FAILED"
  })
  void passesOnlyIfSomethingRanAndNothingFailed(
      boolean complete, Status first, Status second, String verdict) {
    Report report = report(complete, List.of(), first, second);
    assertThat(report.summary()).startsWith(verdict);
    assertThat(report.passed()).isEqualTo(verdict.equals("PASSED"));
  }

  @Test
  void pipsFoldersComeAfterTheUsersAndPythonIsOptional() throws Exception {
    Path python = Files.writeString(output.resolve("python"), "#!/bin/sh\necho /a; echo /b\n");
    Files.setPosixFilePermissions(python, PosixFilePermissions.fromString("rwx------"));
    Map<String, String> users = Map.of("LD_LIBRARY_PATH", "/mine");
    try (var children = new Children(logs)) {
      assertThat(Survey.environment(children, python.toString(), users))
          .containsEntry("LD_LIBRARY_PATH", "/mine:/a:/b");
      assertThat(Survey.environment(children, python + "-absent", users))
          .doesNotContainKey("LD_LIBRARY_PATH");
    }
  }

  private static PointResult timing(Status ours) {
    return new PointResult(
        "forward d64",
        1e12,
        0,
        List.of(
            new Measurement("shipped", true, ours, "cuda-sm90", List.of(0.002), 0, List.of()),
            new Measurement(
                "cudnn", false, Status.SKIPPED, "No module named torch", List.of(), 0, List.of())));
  }

  private static Report report(boolean complete, List<PointResult> timings, Status... statuses) {
    var suites = new ArrayList<SuiteResult>();
    for (Status status : statuses) {
      suites.add(
          new SuiteResult("suite", status, 1, 3, Map.of("No |\ncuBLAS", 2), List.of(), "", null));
    }
    Survey survey = Survey.of(Json.parse(DOCTOR).orElseThrow(), "");
    return new Report(
        complete, "abc", "today", 5, List.of(), survey, List.of(), suites, timings, List.of());
  }
}
