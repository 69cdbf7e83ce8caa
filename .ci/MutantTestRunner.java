import static org.junit.platform.engine.discovery.DiscoverySelectors.selectClass;

import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** Runs one test class without Maven, up to its first failure. mutants.py reads the exit status. */
public final class MutantTestRunner implements TestExecutionListener {
  private static final int NOTHING_RAN = 2;
  // Not 1, which is also the status of a JVM that could not start the test.
  private static final int TEST_FAILED = 3;

  private boolean anyPassed;

  public static void main(String[] arguments) {
    var listener = new MutantTestRunner();
    var request = LauncherDiscoveryRequestBuilder.request().selectors(selectClass(arguments[0]));
    LauncherFactory.create().execute(request.build(), listener);
    System.exit(listener.anyPassed ? 0 : NOTHING_RAN);
  }

  @Override
  public void executionFinished(TestIdentifier test, TestExecutionResult result) {
    if (result.getStatus() == TestExecutionResult.Status.FAILED) {
      result.getThrowable().ifPresent(failure -> failure.printStackTrace(System.out));
      System.out.flush();
      Runtime.getRuntime().halt(TEST_FAILED);
    }
    anyPassed |= test.isTest() && result.getStatus() == TestExecutionResult.Status.SUCCESSFUL;
  }
}
