package io.github.ulysses4j.bindings.testing;

import io.github.ulysses4j.bindings.cublas.Cublas;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.nccl.Nccl;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ConditionEvaluationResult;
import org.junit.jupiter.api.extension.ExecutionCondition;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.platform.commons.support.AnnotationSupport;

/**
 * Implements {@link NeedsGpu}: skips tests, and checks for the emulator's fault reports and for
 * leaked contexts.
 */
final class GpuExtension
    implements ExecutionCondition, BeforeEachCallback, AfterEachCallback, AfterAllCallback {

  @Override
  public ConditionEvaluationResult evaluateExecutionCondition(ExtensionContext context) {
    Optional<String> reason =
        AnnotationSupport.findAnnotation(context.getElement(), NeedsGpu.class)
            .flatMap(GpuExtension::reasonToSkip);
    // Surefire counts skipped tests, but prints no reasons.
    reason.ifPresent(
        text ->
            System.err.println(
                "Skipping " + context.getDisplayName() + ": " + text.replaceAll("\\s+", " ")));
    return reason
        .map(ConditionEvaluationResult::disabled)
        .orElse(ConditionEvaluationResult.enabled("It has what it needs"));
  }

  /**
   * Registers the leak check in the store, which JUnit closes after every other extension has
   * cleaned up.
   */
  @Override
  public void beforeEach(ExtensionContext context) {
    if (Emulator.isActive()) {
      long before = Emulator.counter("liveContexts");
      AutoCloseable check = () -> failOnContextsBeyond(before);
      context.getStore(ExtensionContext.Namespace.GLOBAL).put(GpuExtension.class, check);
    }
  }

  @Override
  public void afterEach(ExtensionContext context) {
    failOnReports();
  }

  @Override
  public void afterAll(ExtensionContext context) {
    failOnReports();
  }

  private static Optional<String> reasonToSkip(NeedsGpu needs) {
    Optional<String> missing =
        Cuda.unavailableReason()
            .or(() -> needs.nccl() ? Nccl.unavailableReason() : Optional.empty())
            .or(() -> needs.cublas() ? Cublas.unavailableReason() : Optional.empty());
    if (missing.isPresent()) {
      return missing.map(GpuExtension::unlessRequired);
    }
    if (needs.emulator() && !Emulator.isActive()) {
      return Optional.of("It needs the emulator, and the GPU is a real one.");
    }
    if (needs.hopper() && Cuda.device(0).computeCapability() != 90) {
      String other =
          "It needs sm_90, and the GPU is sm_" + Cuda.device(0).computeCapability() + ".";
      return Optional.of(Emulator.isActive() ? unlessRequired(other) : other);
    }
    if (Cuda.deviceCount() < needs.devices()) {
      String few =
          "It needs " + needs.devices() + " GPUs, and there are " + Cuda.deviceCount() + ".";
      return Optional.of(Emulator.isActive() ? unlessRequired(few) : few);
    }
    return Optional.empty();
  }

  private static String unlessRequired(String reason) {
    if (Boolean.getBoolean("ulysses4j.test.requireGpu")) {
      throw new AssertionError("ulysses4j.test.requireGpu forbids skipping this test. " + reason);
    }
    return reason;
  }

  /** A context that stays open would carry one test's planted fault into the tests after it. */
  private static void failOnContextsBeyond(long before) {
    long left = Emulator.counter("liveContexts") - before;
    if (left > 0) {
      throw new AssertionError("The test left " + left + " contexts open. Close its devices.");
    }
  }

  private static void failOnReports() {
    List<String> reports = Emulator.isActive() ? Emulator.takeReports() : List.of();
    if (!reports.isEmpty()) {
      throw new AssertionError("The emulator reported:\n" + String.join("\n", reports));
    }
  }
}
