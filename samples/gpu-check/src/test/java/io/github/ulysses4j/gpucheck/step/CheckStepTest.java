package io.github.ulysses4j.gpucheck.step;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.abort;

import io.github.ulysses4j.gpucheck.process.ChildProcesses;
import io.github.ulysses4j.gpucheck.process.GpuMachine;
import io.github.ulysses4j.gpucheck.process.ProcessResult;
import io.github.ulysses4j.gpucheck.process.Status;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;
import org.junit.jupiter.api.io.TempDir;

class CheckStepTest {
  private static final Duration LONG = Duration.ofMinutes(2);
  private static final String FIXTURE = "GPU_CHECK_FIXTURE";

  @TempDir Path logs;

  @Retention(RetentionPolicy.RUNTIME)
  @interface Marked {}

  @EnabledIfEnvironmentVariable(named = FIXTURE, matches = "1")
  static class Mixed {
    @Test
    void isLeftOut() {
      throw new AssertionError("not marked");
    }

    @Test
    @Marked
    void fails() {
      assertThat(nameOf(this)).isEqualTo("something else");
    }

    @Nested
    @Marked
    class Inner {
      @Test
      void passes() {
        assertThat(nameOf(this)).isEqualTo("Inner");
      }

      @Test
      void skips() {
        abort("It needs NCCL.");
      }
    }

    private static String nameOf(Object test) {
      return test.getClass().getSimpleName();
    }
  }

  @Marked
  @Tag("hopper")
  @EnabledIfEnvironmentVariable(named = FIXTURE, matches = "1")
  static class Dying {
    @Test
    void endsTheJvmQuietly() {
      Runtime.getRuntime().halt(0);
    }
  }

  @Test
  void findsTheClassesWithMarkedTests() throws Exception {
    Path root = Path.of(getClass().getProtectionDomain().getCodeSource().getLocation().toURI());
    assertThat(AnnotatedTests.classesIn(root, Marked.class.getName(), false))
        .containsExactly(Dying.class.getName(), Mixed.class.getName());
    assertThat(AnnotatedTests.classesIn(root, Marked.class.getName(), true))
        .containsExactly(Mixed.class.getName());
  }

  @Test
  void recordsEachMarkedTest() throws Exception {
    StepResult result = run(Mixed.class);
    assertThat(result.status()).isEqualTo(Status.FAILED);
    assertThat(result.passed()).isOne();
    assertThat(result.skipped()).isEqualTo(Map.of("It needs NCCL.", 1));
    assertThat(result.failures()).hasSize(1);
    assertThat(result.failures().getFirst().test()).endsWith("fails()");
    assertThat(result.failures().getFirst().message()).contains("something else");
  }

  @Test
  void aJvmThatEndsEarlyIsACrashInTheTestThatWasRunning() throws Exception {
    StepResult result = run(Dying.class);
    assertThat(result.status()).isEqualTo(Status.CRASHED);
    assertThat(result.failures().getFirst().test()).endsWith("endsTheJvmQuietly()");
  }

  @Test
  void aProgramThatHangsIsKilledAndIsAFailure() throws Exception {
    try (var children = new ChildProcesses(logs)) {
      ProcessResult exit =
          children.run("hang", List.of("sleep", "600"), Map.of(), Duration.ofMillis(100));
      assertThat(StepResult.of("hang", exit, List.of()).status()).isEqualTo(Status.TIMED_OUT);
      assertThat(ProcessHandle.current().children())
          .noneMatch(child -> child.info().commandLine().orElse("").endsWith("sleep 600"));
    }
  }

  @Test
  void aShellCommandRunsInTheUsersFolderAndMustSucceed() throws Exception {
    try (var children = new ChildProcesses(logs)) {
      var machine = new GpuMachine(children, Map.of(), true, false, 0);
      var step =
          new CheckStep(
              "also.1", CheckStep.Families.NONE, false, new ShellCommand("echo first; pwd"));
      assertThat(step.action().run(step, machine, LONG).figures())
          .containsEntry("lastLine", Path.of("").toAbsolutePath().toString());
      assertThat(new ShellCommand("echo No. >&2; exit 3").run(step, machine, LONG).failures())
          .containsExactly(new StepResult.Failure("also.1", "It ended with status 3. No."));
    }
  }

  @Test
  void aSuiteWithNoTestsFails() {
    var exit = new ProcessResult(Status.PASSED, "", 1, "", "");
    assertThat(
            StepResult.of("empty", exit, List.of(new TestEvent(TestEvent.Kind.ALL_DONE, "", ""))))
        .returns(Status.FAILED, StepResult::status);
  }

  @Test
  void aSanitizersExitStatusFailsASuiteWhoseTestsPassed() {
    var exit =
        new ProcessResult(
            Status.FAILED, "It ended with status 9.", 1, "ERROR SUMMARY: 1 error", "");
    var events =
        List.of(
            new TestEvent(TestEvent.Kind.PASSED, "a", ""),
            new TestEvent(TestEvent.Kind.ALL_DONE, "", ""));
    assertThat(StepResult.of("memcheck", exit, events))
        .returns(Status.FAILED, StepResult::status)
        .returns("ERROR SUMMARY: 1 error", StepResult::log);
  }

  @Test
  void anEventThatACrashCutShortIsDropped() throws Exception {
    Path file = Files.createFile(logs.resolve("events"));
    var event = new TestEvent(TestEvent.Kind.FAILED, "a test", "two\nlines");
    event.appendTo(file);
    Files.writeString(file, Files.readString(file) + "{\"kind\":\"PAS");
    assertThat(TestEvent.readAll(file)).containsExactly(event);
  }

  private StepResult run(Class<?> fixture) throws Exception {
    try (var children = new ChildProcesses(logs)) {
      var suite = new JUnitSuite(fixture.getName(), Marked.class.getName(), "");
      var step = new CheckStep("fixture", CheckStep.Families.NONE, false, suite);
      // The fixtures use no GPU and end at once, so start-up is all that takes time.
      var variables =
          Map.of(
              FIXTURE,
              "1",
              "CUDA_EMULATOR_DEVICES",
              "1",
              "JAVA_TOOL_OPTIONS",
              "-XX:TieredStopAtLevel=1");
      return suite.run(step, new GpuMachine(children, variables, true, false, 0), LONG);
    }
  }
}
