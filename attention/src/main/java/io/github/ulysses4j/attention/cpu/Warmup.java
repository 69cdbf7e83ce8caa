package io.github.ulysses4j.attention.cpu;

import static io.github.ulysses4j.attention.cpu.Tiles.GROUP;
import static io.github.ulysses4j.attention.cpu.Tiles.PANEL;
import static io.github.ulysses4j.attention.cpu.Tiles.TILE;
import static io.github.ulysses4j.attention.cpu.Tiles.WIDE;
import static java.lang.System.Logger.Level.WARNING;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.Workers;
import java.util.EnumSet;
import java.util.Set;
import java.util.concurrent.TimeUnit;

/**
 * Chooses between the scalar and vector kernels, which give the same bits.
 *
 * <p>Until the JIT has compiled them, vector kernels are slower than scalar ones and allocate for
 * every operation, and many threads running them starve the compiler. So small problems run scalar.
 * Once enough work has been asked for, one thread exercises the vector kernels until they are fast.
 */
final class Warmup {
  private static final System.Logger LOG = System.getLogger(Warmup.class.getName());

  /** Scalar code does about this much in the time that a warm-up takes. */
  private static final double WORTHWHILE_FLOPS = 1e9;

  /** Compiled code takes under 1 ns for a vector operation, and boxed code over 10. */
  private static final long COMPILED_NANOS_PER_OPERATION = 3;

  private static final long FIRST_PATIENCE = TimeUnit.SECONDS.toNanos(15);
  private static final long LATER_PATIENCE = TimeUnit.MILLISECONDS.toNanos(10);

  private static final PanelKernels SCALAR = new ScalarKernels();
  private static final PanelKernels FASTEST = Tiles.HAS_VECTORS ? new VectorKernels() : SCALAR;

  private static volatile Set<Kernel> compiled = EnumSet.noneOf(Kernel.class);
  private static double scalarFlops;
  private static boolean gaveUp;

  static {
    if (!Tiles.HAS_VECTORS) {
      LOG.log(
          WARNING,
          "CPU attention will use much slower scalar loops, because the Vector API is not loaded."
              + " Start Java with --add-modules jdk.incubator.vector.");
    }
  }

  private Warmup() {}

  /** Each vector kernel, with the vector operations that one exercise of it does. */
  private enum Kernel {
    MULTIPLY(64 * GROUP * 3),
    MULTIPLY_TRANSPOSED(TILE * GROUP * 3),
    MAXIMA(TILE * 6),
    EXPONENTIATE(TILE * 32),
    GRADIENT(TILE * 40),
    SOFTCAP(TILE * 48),
    BIAS(TILE * 12),
    DROPOUT(TILE * 28),
    SCALE(TILE * 8);

    final int operations;

    Kernel(int operations) {
      this.operations = operations;
    }
  }

  /** Returns the kernels for a call of about this size, after any warm-up that it is worth. */
  static PanelKernels kernelsFor(double flops, AttentionOptions options, Workers workers) {
    Set<Kernel> needed = EnumSet.range(Kernel.MULTIPLY, Kernel.GRADIENT);
    if (options.softcap() != 0) {
      needed.addAll(EnumSet.of(Kernel.SOFTCAP, Kernel.SCALE));
    }
    if (options.hasAlibi() || !Scores.isUsableUnit(options.scale(1))) {
      needed.add(Kernel.BIAS);
    }
    if (options.dropout() != 0) {
      needed.addAll(EnumSet.of(Kernel.DROPOUT, Kernel.SCALE));
    }
    return !Tiles.HAS_VECTORS || compiled.containsAll(needed) || warmUp(needed, flops, workers)
        ? FASTEST
        : SCALAR;
  }

  private static synchronized boolean warmUp(Set<Kernel> pending, double flops, Workers workers) {
    scalarFlops += flops;
    pending.removeAll(compiled);
    if (pending.isEmpty() || scalarFlops < WORTHWHILE_FLOPS) {
      return pending.isEmpty();
    }
    Set<Kernel> done = EnumSet.copyOf(pending);
    float[] w = new float[2 * Tiles.wideSize()];
    int[] words = new int[2 * DropoutWords.HIGH];
    long deadline = System.nanoTime() + (gaveUp ? LATER_PATIENCE : FIRST_PATIENCE);
    for (int round = 0; !pending.isEmpty() && System.nanoTime() - deadline < 0; round++) {
      if (Thread.currentThread().isInterrupted()) {
        return false;
      }
      if (round % 16 == 0) {
        workers.forEach(1, _ -> _ -> {}); // a finished item tells the peers that this rank lives
      }
      boolean odd = round % 2 == 1;
      pending.removeIf(kernel -> runsCompiled(kernel, w, words, odd));
    }
    done.removeAll(pending);
    done.addAll(compiled);
    compiled = done;
    if (!pending.isEmpty() && !gaveUp) {
      gaveUp = true;
      LOG.log(
          WARNING,
          "CPU attention will use much slower scalar loops, because the JIT has not compiled the"
              + " vector kernels. Remove flags such as -Xint and -XX:TieredStopAtLevel=1.");
    }
    return pending.isEmpty();
  }

  /** Runs a kernel on zeros, with the trip counts and branches of real use. */
  private static boolean runsCompiled(Kernel kernel, float[] w, int[] words, boolean odd) {
    int wide = Tiles.wideSize();
    int panel = Tiles.panelSize(TILE);
    int row = 2 * panel;
    long start = System.nanoTime();
    switch (kernel) {
      case MULTIPLY -> FASTEST.multiply(w, 0, odd ? WIDE : PANEL, wide, panel, 64, odd);
      case MULTIPLY_TRANSPOSED -> FASTEST.multiplyTransposed(w, 0, row, wide, panel, TILE);
      case MAXIMA -> FASTEST.columnMaxima(w, row, 0, TILE);
      case EXPONENTIATE -> FASTEST.exponentiate(w, row + PANEL, 0, TILE, row, 0);
      case GRADIENT -> FASTEST.softmaxGradient(w, 0, panel, wide, TILE, row, row, 0);
      case SOFTCAP -> FASTEST.softcap(w, 0, row + TILE, TILE, 0, 0);
      case BIAS -> FASTEST.bias(w, 0, TILE, 0, 0, 0);
      case DROPOUT -> FASTEST.dropoutFactors(w, 0, TILE, words, 0, PANEL, 1, 1);
      case SCALE -> FASTEST.scale(w, 0, panel, TILE);
    }
    return System.nanoTime() - start < kernel.operations * COMPILED_NANOS_PER_OPERATION;
  }
}
