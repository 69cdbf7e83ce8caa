package io.github.ulysses4j.gpucheck;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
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
  private static final List<String> FIGURES =
      shell("echo noise; echo '{\"forwardGflops\":150000,\"backwardGflops\":90500}'");
  private static final List<String> BROKEN = shell("echo No module named torch >&2; exit 1");

  @TempDir Path logs;
  @TempDir Path output;

  @Test
  void bothReportsHoldTheMachineTheSkipsAndTheTimings() throws Exception {
    report(true, measure(FIGURES, BROKEN), Status.PASSED).saveIn(output);
    assertThat(output.toFile().list()).containsExactlyInAnyOrder("report.json", "report.md");
    JsonNode json = Json.MAPPER.readTree(output.resolve("report.json").toFile());
    assertThat(json.get("passed").asBoolean()).isTrue();
    assertThat(json.at("/timings/0/forwardTflops").asDouble()).isEqualTo(150);
    assertThat(json.at("/machine/doctor/gpus/0/name").asText()).isEqualTo("Some GPU");
    assertThat(output.resolve("report.md"))
        .content()
        .contains(
            "GPU 0: Some GPU, sm_80, 1024 MiB",
            "NCCL: 2.30.1",
            "Missing cuBLAS: Install it.",
            "| suite | 2 | No \\| cuBLAS |",
            "| ulysses4j | 128 | PASSED | 150.0 | 90.5 |",
            "| torch-cudnn | 64 | SKIPPED |",
            "No module named torch");
  }

  @Test
  void aFailureOfOurOwnTimingFailsTheCheck() throws Exception {
    assertThat(report(true, measure(BROKEN, FIGURES), Status.PASSED).passed()).isFalse();
  }

  @Test
  void eachAlternativeIsAJvmWithOneSettingAndBoundedWaits() {
    List<Timings.Run> runs = Timings.alternatives(Children.ulysses(), Map.of());
    assertThat(runs).extracting(run -> run.name() + run.dim()).hasSize(12).doesNotHaveDuplicates();
    assertThat(runs.get(1).command())
        .containsSubsequence(
            "-Dulysses4j.cuda.tiling=1", "-Dulysses4j.cuda.waitLimit=4000000", "-cp", "attend");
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

  private List<Timings.Row> measure(List<String> ours, List<String> peer) throws Exception {
    var rows = new ArrayList<Timings.Row>();
    try (var children = new Children(logs)) {
      for (Timings.Run run : Timings.runs(ours, Map.of(), peer)) {
        rows.add(run.measure(children, Duration.ofMinutes(1)));
      }
    }
    return rows;
  }

  private static Report report(boolean complete, List<Timings.Row> timings, Status... statuses) {
    var suites = new ArrayList<SuiteResult>();
    for (Status status : statuses) {
      suites.add(new SuiteResult("suite", status, 1, 3, Map.of("No |\ncuBLAS", 2), List.of(), ""));
    }
    Survey survey = Survey.of(Json.parse(DOCTOR).orElseThrow(), "");
    return new Report(complete, "abc", "today", 5, List.of(), survey, suites, timings);
  }

  private static List<String> shell(String script) {
    return List.of("sh", "-c", script);
  }
}
