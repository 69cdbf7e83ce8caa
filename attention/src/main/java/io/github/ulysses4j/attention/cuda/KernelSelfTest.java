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
 * Puts a family of kernels to a {@link SelfTestCase} before its first use on each kind of GPU. No family
 * has passed on real hardware yet, so none is exempt.
 */
final class KernelSelfTest {
  private static final System.Logger LOG = System.getLogger(LocalAttention.class.getName());
  private static final Map<Kind, KernelSelfTest> GUARDS = new ConcurrentHashMap<>();
  private static final String REPORT = "report this with the results of the GPU check.";

  private record Kind(int computeCapability, KernelFamily family) {}

  private final KernelFamily family;
  private boolean tried;
  private boolean warned;
  private @Nullable RuntimeException failure;

  KernelSelfTest(KernelFamily family) {
    this.family = family;
  }

  /** Returns false if Ampere's kernels must stand in, and throws if a failure leaves no others. */
  static boolean trusts(CudaDevice device, KernelFamily family, KernelSettings settings) {
    var kind = new Kind(device.gpu().computeCapability(), family);
    return GUARDS
        .computeIfAbsent(kind, _ -> new KernelSelfTest(family))
        .trusts(device, settings, own -> new CudaKernel(own, settings.toGuard(family), _ -> true));
  }

  synchronized boolean trusts(
      CudaDevice device, KernelSettings settings, Function<CudaDevice, LocalAttention> kernel) {
    if (!tried) {
      failure = family instanceof HopperFamily ? tryApart(device, kernel) : tryHere(device, kernel);
      tried = true;
    }
    if (failure == null) {
      return true;
    }
    if (family instanceof AmpereFamily) {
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
      LOG.log(WARNING, problem + " The slower Ampere kernels run instead. " + remedy);
    }
    return false;
  }

  /** The driver's own words would say that the process must restart, which may not be so. */
  private static String describe(RuntimeException failure) {
    return failure instanceof CudaException e
        ? "%s gave %s.".formatted(e.call(), e.statusName())
        : String.valueOf(failure.getMessage());
  }

  /** NVIDIA promises nothing of a process's other contexts after a trap. */
  private static boolean stillWorks(CudaDevice device) {
    try (var stream = device.context().createStream()) {
      stream.synchronize();
      return true;
    } catch (CudaException e) {
      return !e.isSticky();
    }
  }

  private @Nullable RuntimeException tryHere(
      CudaDevice device, Function<CudaDevice, LocalAttention> kernel) {
    try {
      SelfTestCase.check(device.context(), family, kernel);
      return null;
    } catch (SelfTestCase.WrongResult e) {
      return e;
    }
  }

  /** A wait that traps ruins its context, so the trial has its own, where one can be made. */
  private @Nullable RuntimeException tryApart(
      CudaDevice device, Function<CudaDevice, LocalAttention> kernel) {
    try (CudaContext own = contextIfPossible(device)) {
      SelfTestCase.check(own == null ? device.context() : own, family, kernel);
      return null;
    } catch (CudaException e) {
      if (e.isOutOfMemory()) {
        throw e; // which says nothing of the kernels
      }
      return e;
    } catch (SelfTestCase.WrongResult | LibraryUnavailableException e) {
      return e;
    }
  }

  /** An old driver, a GPU in exclusive mode and one that is nearly full each refuse. */
  private static @Nullable CudaContext contextIfPossible(CudaDevice device) {
    try {
      return CudaContext.create(device.gpu());
    } catch (CudaException | LibraryUnavailableException _) {
      return null;
    }
  }
}
