package io.github.ulysses4j.attention.cuda;

import static java.lang.System.Logger.Level.WARNING;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.cuda.KernelSettings.Kernels;
import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.CudaException;
import io.github.ulysses4j.memory.CudaDevice;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Runs a {@link SelfTestCase} on a family of kernels before its first use on each GPU architecture,
 * and remembers the result. No family has passed on real hardware yet, so every family is tested.
 */
final class KernelSelfTest {
  private static final System.Logger LOG = System.getLogger(LocalAttention.class.getName());
  private static final Map<Key, KernelSelfTest> TESTS = new ConcurrentHashMap<>();
  private static final String REPORT = "report this with the results of the GPU check.";

  private record Key(int computeCapability, KernelFamily family) {}

  private final KernelFamily family;
  private boolean hasRun;
  private boolean warned;
  private @Nullable RuntimeException failure;

  KernelSelfTest(KernelFamily family) {
    this.family = family;
  }

  /**
   * Returns false if a Hopper family fails and another must run instead. Throws if a family fails
   * and there is nothing to fall back on.
   */
  static boolean passes(CudaDevice device, KernelFamily family, KernelSettings settings) {
    var key = new Key(device.gpu().computeCapability(), family);
    return TESTS
        .computeIfAbsent(key, _ -> new KernelSelfTest(family))
        .passes(
            device,
            settings,
            own ->
                new CudaKernel(
                    own,
                    settings.forSelfTest(family),
                    each -> each.equals(family) || !each.needsHopper()));
  }

  synchronized boolean passes(
      CudaDevice device, KernelSettings settings, Function<CudaDevice, LocalAttention> kernel) {
    if (!hasRun) {
      failure =
          family.needsHopper()
              ? runInNewContext(device, kernel)
              : runInCallersContext(device, kernel);
      hasRun = true;
    }
    if (failure == null) {
      return true;
    }
    if (!family.needsHopper()) {
      throw new IllegalStateException(
          failure.getMessage() + " Use the CPU, and " + REPORT, failure);
    }
    String problem = "The kernels %s failed their check. %s".formatted(family, describe(failure));
    String remedy = "Set %s to ampere, and %s".formatted(KernelSettings.KERNELS, REPORT);
    if (settings.kernels() == Kernels.HOPPER) {
      throw new IllegalStateException(problem + " " + remedy, failure);
    }
    if (!warned) {
      if (!stillWorks(device)) {
        throw new IllegalStateException(
            problem
                + " That has ruined the GPU's context, so the process must start again. "
                + remedy,
            failure);
      }
      warned = true;
      LOG.log(WARNING, problem + " Slower kernels run instead. " + remedy);
    }
    return false;
  }

  /**
   * Leaves out a CUDA error's message, which says that the process must restart. That may be
   * untrue, since the test had its own context.
   */
  private static String describe(RuntimeException failure) {
    return failure instanceof CudaException e
        ? "%s gave %s.".formatted(e.call(), e.statusName())
        : String.valueOf(failure.getMessage());
  }

  /**
   * After a trap in one context, NVIDIA does not promise that the process's other contexts work.
   */
  private static boolean stillWorks(CudaDevice device) {
    try (var stream = device.context().createStream()) {
      stream.synchronize();
      return true;
    } catch (CudaException e) {
      return !e.isSticky();
    }
  }

  private @Nullable RuntimeException runInCallersContext(
      CudaDevice device, Function<CudaDevice, LocalAttention> kernel) {
    try {
      SelfTestCase.check(device.context(), family, kernel);
      return null;
    } catch (SelfTestCase.WrongResult e) {
      return e;
    }
  }

  /**
   * A wait that times out traps, which ruins its context. So the test gets a context of its own, if
   * one can be created.
   */
  private @Nullable RuntimeException runInNewContext(
      CudaDevice device, Function<CudaDevice, LocalAttention> kernel) {
    try (CudaContext own = contextIfPossible(device)) {
      SelfTestCase.check(own == null ? device.context() : own, family, kernel);
      return null;
    } catch (CudaException e) {
      if (e.isOutOfMemory()) {
        throw e; // running out of memory is no fault of the kernels
      }
      return e;
    } catch (SelfTestCase.WrongResult | LibraryUnavailableException e) {
      return e;
    }
  }

  /**
   * Creating a context fails on an old driver, and on a GPU that is in exclusive mode or nearly
   * full.
   */
  private static @Nullable CudaContext contextIfPossible(CudaDevice device) {
    try {
      return CudaContext.create(device.gpu());
    } catch (CudaException | LibraryUnavailableException _) {
      return null;
    }
  }
}
