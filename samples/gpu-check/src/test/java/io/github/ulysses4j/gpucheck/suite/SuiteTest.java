package io.github.ulysses4j.gpucheck.suite;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.abort;

import io.github.ulysses4j.gpucheck.process.Children;
import io.github.ulysses4j.gpucheck.process.Exit;
import io.github.ulysses4j.gpucheck.process.Machine;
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

class SuiteTest {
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
    assertThat(MarkedTests.classesIn(root, Marked.class.getName(), false))
        .containsExactly(Dying.class.getName(), Mixed.class.getName());
    assertThat(MarkedTests.classesIn(root, Marked.class.getName(), true))
        .containsExactly(Mixed.class.getName());
  }

  @Test
  void recordsEachMarkedTest() throws Exception {
    SuiteResult result = run(Mixed.class);
    assertThat(result.status()).isEqualTo(Status.FAILED);
    assertThat(result.passed()).isOne();
    assertThat(result.skipped()).isEqualTo(Map.of("It needs NCCL.", 1));
    assertThat(result.failures()).hasSize(1);
    assertThat(result.failures().getFirst().test()).endsWith("fails()");
    assertThat(result.failures().getFirst().message()).contains("something else");
  }

  @Test
  void aJvmThatEndsEarlyIsACrashInTheTestThatWasRunning() throws Exception {
    SuiteResult result = run(Dying.class);
    assertThat(result.status()).isEqualTo(Status.CRASHED);
    assertThat(result.failures().getFirst().test()).endsWith("endsTheJvmQuietly()");
  }

  @Test
  void aProgramThatHangsIsKilledAndIsAFailure() throws Exception {
    try (var children = new Children(logs)) {
      Exit exit = children.run("hang", List.of("sleep", "600"), Map.of(), Duration.ofMillis(100));
      assertThat(SuiteResult.of("hang", exit, List.of()).status()).isEqualTo(Status.TIMED_OUT);
      assertThat(ProcessHandle.current().children())
          .noneMatch(child -> child.info().commandLine().orElse("").endsWith("sleep 600"));
    }
  }

  @Test
  void aShellCommandRunsInTheUsersFolderAndMustSucceed() throws Exception {
    try (var children = new Children(logs)) {
      var machine = new Machine(children, Map.of(), true, false, 0);
      var step = new Step("also.1", Step.Families.NONE, false, new UsersCommand("echo first; pwd"));
      assertThat(step.action().run(step, machine, LONG).figures())
          .containsEntry("lastLine", Path.of("").toAbsolutePath().toString());
      assertThat(new UsersCommand("echo No. >&2; exit 3").run(step, machine, LONG).failures())
          .containsExactly(new SuiteResult.Failure("also.1", "It ended with status 3. No."));
    }
  }

  @Test
  void aSuiteWithNoTestsFails() {
    var exit = new Exit(Status.PASSED, "", 1, "", "");
    assertThat(SuiteResult.of("empty", exit, List.of(new Event(Event.Kind.ALL_DONE, "", ""))))
        .returns(Status.FAILED, SuiteResult::status);
  }

  @Test
  void aSanitizersExitStatusFailsASuiteWhoseTestsPassed() {
    var exit = new Exit(Status.FAILED, "It ended with status 9.", 1, "ERROR SUMMARY: 1 error", "");
    var events =
        List.of(new Event(Event.Kind.PASSED, "a", ""), new Event(Event.Kind.ALL_DONE, "", ""));
    assertThat(SuiteResult.of("memcheck", exit, events))
        .returns(Status.FAILED, SuiteResult::status)
        .returns("ERROR SUMMARY: 1 error", SuiteResult::log);
  }

  @Test
  void anEventThatACrashCutShortIsDropped() throws Exception {
    Path file = Files.createFile(logs.resolve("events"));
    var event = new Event(Event.Kind.FAILED, "a test", "two\nlines");
    event.appendTo(file);
    Files.writeString(file, Files.readString(file) + "{\"kind\":\"PAS");
    assertThat(Event.readAll(file)).containsExactly(event);
  }

  private SuiteResult run(Class<?> fixture) throws Exception {
    try (var children = new Children(logs)) {
      var suite = new Suite(fixture.getName(), Marked.class.getName(), "");
      var step = new Step("fixture", Step.Families.NONE, false, suite);
      // The fixtures use no GPU and end at once, so start-up is all that takes time.
      var variables =
          Map.of(
              FIXTURE,
              "1",
              "CUDA_EMULATOR_DEVICES",
              "1",
              "JAVA_TOOL_OPTIONS",
              "-XX:TieredStopAtLevel=1");
      return suite.run(step, new Machine(children, variables, true, false, 0), LONG);
    }
  }
}
