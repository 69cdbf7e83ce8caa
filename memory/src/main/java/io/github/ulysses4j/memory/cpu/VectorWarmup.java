package io.github.ulysses4j.memory.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.GROUP;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;
import static io.github.ulysses4j.memory.cpu.Panels.WIDE;
import static java.lang.System.Logger.Level.WARNING;

import io.github.ulysses4j.memory.Workers;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;

/**
 * Chooses between scalar and vector kernels, which give the same bits.
 *
 * <p>Until the JIT has compiled them, vector kernels are slower than scalar ones and allocate for
 * every operation, and many threads running them starve the compiler. So small problems run scalar.
 * Once enough work has been asked for, one thread exercises the vector kernels until they are fast.
 */
public final class VectorWarmup {
  /** The length of the workspace array that an {@link Exercise} gets. */
  public static final int FLOATS = 2 * Panels.WIDEST * WIDE;

  /** The kernels of {@link VectorGemmKernels}. */
  public static final List<Kernel> GEMM_KERNELS = Panels.HAS_VECTORS ? gemmKernels() : List.of();

  private static final System.Logger LOG = System.getLogger(VectorWarmup.class.getName());

  /** The work that scalar code does in about the time of a warm-up. */
  private static final double WORTHWHILE_FLOPS = 1e9;

  /** Compiled code takes under 1 ns for a vector operation, and boxed code over 10. */
  private static final long COMPILED_NANOS_PER_OPERATION = 3;

  private static final long FIRST_TIMEOUT_NANOS = TimeUnit.SECONDS.toNanos(15);
  private static final long RETRY_TIMEOUT_NANOS = TimeUnit.MILLISECONDS.toNanos(10);

  private static final Set<Kernel> COMPILED = ConcurrentHashMap.newKeySet();
  private static double scalarFlops;
  private static boolean gaveUp;

  static {
    if (!Panels.HAS_VECTORS) {
      warn("the Vector API is not loaded. Start Java with --add-modules jdk.incubator.vector.");
    }
  }

  private VectorWarmup() {}

  /** Runs a kernel on zeros, with the trip counts and branches of real use. */
  public interface Exercise {
    /** Runs once. Odd rounds take the kernel's other branches. */
    void run(float[] w, boolean odd);
  }

  /** A vector kernel, with the vector operations that one exercise of it does. */
  public record Kernel(int operations, Exercise exercise) {}

  /** Returns whether the kernels are compiled, after a warm-up if enough work was asked for. */
  public static boolean isReady(List<Kernel> needed, double flops, Workers workers) {
    return Panels.HAS_VECTORS && (COMPILED.containsAll(needed) || warmUp(needed, flops, workers));
  }

  private static synchronized boolean warmUp(List<Kernel> needed, double flops, Workers workers) {
    scalarFlops += flops;
    var pending = new ArrayList<>(needed);
    pending.removeAll(COMPILED);
    if (pending.isEmpty() || scalarFlops < WORTHWHILE_FLOPS) {
      return pending.isEmpty();
    }
    float[] w = new float[FLOATS];
    long deadline = System.nanoTime() + (gaveUp ? RETRY_TIMEOUT_NANOS : FIRST_TIMEOUT_NANOS);
    for (int round = 0; !pending.isEmpty() && System.nanoTime() - deadline < 0; round++) {
      if (Thread.currentThread().isInterrupted()) {
        return false;
      }
      if (round % 16 == 0) {
        workers.forEach(1, _ -> _ -> {}); // counts as progress, so peers do not time out
      }
      boolean odd = round % 2 == 1;
      pending.removeIf(kernel -> runsCompiled(kernel, w, odd) && COMPILED.add(kernel));
    }
    if (!pending.isEmpty() && !gaveUp) {
      gaveUp = true;
      warn(
          "the JIT has not compiled the vector kernels."
              + " Remove flags such as -Xint and -XX:TieredStopAtLevel=1.");
    }
    return pending.isEmpty();
  }

  private static boolean runsCompiled(Kernel kernel, float[] w, boolean odd) {
    long start = System.nanoTime();
    kernel.exercise().run(w, odd);
    return System.nanoTime() - start < kernel.operations() * COMPILED_NANOS_PER_OPERATION;
  }

  private static List<Kernel> gemmKernels() {
    var vectors = new VectorGemmKernels();
    int a = FLOATS / 2;
    int b = GROUP * WIDE;
    int depth = 16 * GROUP;
    return List.of(
        new Kernel(
            64 * GROUP * 3, (w, odd) -> vectors.multiply(w, 0, odd ? WIDE : PANEL, a, b, 64, odd)),
        new Kernel(depth * GROUP * 3, (w, _) -> vectors.multiplyTransposed(w, 0, b, a, b, depth)),
        new Kernel(depth * 16, (w, _) -> vectors.toPanel(w, 0, a, depth)),
        new Kernel(depth * 16, (w, _) -> vectors.toWide(w, a, 0, depth, 1)));
  }

  private static void warn(String reason) {
    LOG.log(
        WARNING, "CPU attention and matmul will use much slower scalar loops, because " + reason);
  }
}
