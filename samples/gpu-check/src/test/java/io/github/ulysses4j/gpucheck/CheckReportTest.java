package io.github.ulysses4j.gpucheck;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.gpucheck.process.ChildJson;
import io.github.ulysses4j.gpucheck.process.ChildProcesses;
import io.github.ulysses4j.gpucheck.process.Status;
import io.github.ulysses4j.gpucheck.step.StepResult;
import io.github.ulysses4j.gpucheck.timing.Measurement;
import io.github.ulysses4j.gpucheck.timing.PointTimings;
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

class CheckReportTest {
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
    // jmh/record.py and the rehearsal read these fields.
    Map<String, Object> json = ChildJson.MAPPER.mapFrom(output.resolve("report.json").toFile());
    assertThat(String.join(" ", json.keySet()))
        .startsWith(
            "complete revision started seconds notes machine allSteps suites timings tuning");
    assertThat(json).hasSize(12).containsEntry("passed", true);
    assertThat(json.get("grid")).asString().contains("train d128 causal 16K 32:8");
    assertThat(json.get("machine"))
        .isEqualTo(
            Map.of(
                "problem",
                "",
                "emulator",
                false,
                "kernelDriver",
                "",
                "doctor",
                ChildJson.MAPPER.mapFrom(DOCTOR)));
    assertThat(json.get("suites"))
        .isEqualTo(
            ChildJson.MAPPER.listFrom(
                """
                [{"name": "suite", "status": "PASSED", "seconds": 1.0, "passed": 3,
                  "skipped": {"No |\\ncuBLAS": 2}, "failures": [], "log": "", "figures": null}]
                """));
    assertThat(json.get("timings"))
        .isEqualTo(
            ChildJson.MAPPER.listFrom(
                """
                [{"name": "forward d64", "flops": 1e12, "bytes": 0.0, "measurements": [
                  {"contestant": "shipped", "ours": true, "status": "PASSED", "detail": "cuda-sm90",
                   "samples": [0.002], "hostSeconds": 0.0, "seconds": 0.002, "spread": null},
                  {"contestant": "cudnn", "ours": false, "status": "SKIPPED",
                   "detail": "No module named torch",
                   "samples": [], "hostSeconds": 0.0, "seconds": null, "spread": null}]}]
                """));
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
    assertThat(report(true, List.of(timing(Status.FAILED)), Status.PASSED).isPassed()).isFalse();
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
    CheckReport report = report(complete, List.of(), first, second);
    assertThat(report.summary()).startsWith(verdict);
    assertThat(report.isPassed()).isEqualTo(verdict.equals("PASSED"));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          {"gpus": []}                        | true  | No GPU was found.
          {"gpus": [{}]}                      | false | The kernels do not run on GPU 0.
          {"gpus": [{}], "cudaKernels": true, "selfCheck": {"detail": "NaN"}} | false | The self-check failed: NaN
          """)
  void theSurveyNamesTheMachinesProblem(String doctor, boolean noGpu, String problem) {
    MachineSurvey survey =
        MachineSurvey.of(ChildJson.lastObjectIn("noise\n" + doctor + "\nnull\n[1]"), "");
    assertThat(survey.hasNoGpu()).isEqualTo(noGpu);
    assertThat(survey.lines()).startsWith("Problem: " + problem);
  }

  @Test
  void pipsFoldersComeAfterTheUsersAndPythonIsOptional() throws Exception {
    Path python = Files.writeString(output.resolve("python"), "#!/bin/sh\necho /a; echo /b\n");
    Files.setPosixFilePermissions(python, PosixFilePermissions.fromString("rwx------"));
    Map<String, String> users = Map.of("LD_LIBRARY_PATH", "/mine");
    try (var children = new ChildProcesses(logs)) {
      assertThat(MachineSurvey.environment(children, python.toString(), users))
          .containsEntry("LD_LIBRARY_PATH", "/mine:/a:/b");
      assertThat(MachineSurvey.environment(children, python + "-absent", users))
          .doesNotContainKey("LD_LIBRARY_PATH");
    }
  }

  private static PointTimings timing(Status ours) {
    return new PointTimings(
        "forward d64",
        1e12,
        0,
        List.of(
            new Measurement("shipped", true, ours, "cuda-sm90", List.of(0.002), 0),
            new Measurement(
                "cudnn", false, Status.SKIPPED, "No module named torch", List.of(), 0)));
  }

  private static CheckReport report(
      boolean complete, List<PointTimings> timings, Status... statuses) {
    var suites = new ArrayList<StepResult>();
    for (Status status : statuses) {
      suites.add(
          new StepResult("suite", status, 1, 3, Map.of("No |\ncuBLAS", 2), List.of(), "", null));
    }
    MachineSurvey survey = MachineSurvey.of(ChildJson.lastObjectIn(DOCTOR.replace('\n', ' ')), "");
    return new CheckReport(
        complete, "abc", "today", 5, List.of(), survey, List.of(), suites, timings, List.of());
  }
}
