package io.github.ulysses4j.gpucheck.step;

import static org.junit.platform.engine.discovery.DiscoverySelectors.selectClass;

import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.gpucheck.step.TestEvent.Kind;
import io.github.ulysses4j.gpucheck.workload.ExpectedKernels;
import java.nio.file.Path;
import java.util.List;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.launcher.Launcher;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.TestPlan;
import org.junit.platform.launcher.core.LauncherFactory;

/** The main class of a suite's JVM. It runs the tests, and records each as an {@link TestEvent}. */
final class JUnitSuiteMain implements TestExecutionListener {
  private static final int DETAIL_CHARACTERS = 2000;

  private final TestPlan plan;
  private final Path events;

  private JUnitSuiteMain(TestPlan plan, Path events) {
    this.plan = plan;
    this.events = events;
  }

  /** The arguments are the test class, the annotation that selects tests, and the event file. */
  public static void main(String[] arguments) {
    Path events = Path.of(arguments[2]);
    Launcher launcher = LauncherFactory.create();
    var classes = List.of(selectClass(arguments[0]));
    TestPlan plan =
        launcher.discover(
            AnnotatedTests.request(classes, arguments[1], ExpectedKernels.isAmpere()));
    holdPrimaryContexts();
    ExpectedKernels.onFallback(
        warning -> new TestEvent(Kind.FAILED, "The choice of kernels", warning).appendTo(events));
    launcher.execute(plan, new JUnitSuiteMain(plan, events));
    new TestEvent(Kind.ALL_DONE, "", "").appendTo(events);
    System.exit(0); // a failed test may have left threads running
  }

  /**
   * The driver destroys a primary context when its last user releases it, and takes up to a second
   * to create it again. Most tests open and close a device, so the contexts are held until the JVM
   * ends.
   */
  private static void holdPrimaryContexts() {
    if (Cuda.isAvailable()) {
      Cuda.devices().forEach(CudaContext::retainPrimary);
    }
  }

  @Override
  public void executionStarted(TestIdentifier test) {
    write(Kind.STARTED, test, "");
  }

  @Override
  public void executionSkipped(TestIdentifier test, String reason) {
    write(Kind.SKIPPED, test, reason);
  }

  @Override
  public void executionFinished(TestIdentifier test, TestExecutionResult result) {
    switch (result.getStatus()) {
      case SUCCESSFUL -> {
        if (test.isTest()) {
          write(Kind.PASSED, test, "");
        }
      }
      case ABORTED ->
          write(Kind.SKIPPED, test, result.getThrowable().map(Throwable::getMessage).orElse(""));
      case FAILED -> {
        System.err.println("Failed: " + nameOf(test));
        result.getThrowable().ifPresent(Throwable::printStackTrace);
        write(Kind.FAILED, test, result.getThrowable().map(JUnitSuiteMain::describe).orElse(""));
      }
    }
  }

  private void write(Kind kind, TestIdentifier test, String detail) {
    String brief = detail.substring(0, Math.min(detail.length(), DETAIL_CHARACTERS));
    new TestEvent(kind, nameOf(test), brief).appendTo(events);
  }

  private String nameOf(TestIdentifier test) {
    return plan.getParent(test)
            .filter(parent -> !plan.getRoots().contains(parent))
            .map(parent -> nameOf(parent) + " > ")
            .orElse("")
        + test.getDisplayName();
  }

  private static String describe(Throwable failure) {
    Throwable cause = failure.getCause();
    return cause == null ? failure.toString() : failure + "\nCaused by: " + cause;
  }
}
