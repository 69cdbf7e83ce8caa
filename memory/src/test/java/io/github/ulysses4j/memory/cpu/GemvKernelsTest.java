package io.github.ulysses4j.memory.cpu;

import static io.github.ulysses4j.memory.cpu.Panels.LANES;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static org.assertj.core.api.Assertions.assertThat;

import com.sun.management.ThreadMXBean;
import io.github.ulysses4j.memory.Device;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.Random;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class GemvKernelsTest {
  private static final int VECTOR = 0;
  private static final int WEIGHTS = 1536;
  private static final int DOTS = 2048;
  private static final int PARTIALS = 3072;

  @ParameterizedTest
  @EnumSource
  void vectorKernelsGiveTheScalarBitsAndAllocateNothing(ElementPacking packing) {
    GemvKernels vectors = GemvKernels.choose(packing, 1e12, Device.cpu().workers());
    assertThat(vectors).isNotSameAs(ScalarGemvKernels.INSTANCE);
    var random = new Random(1);
    MemorySegment memory = Arena.ofAuto().allocate(JAVA_INT, 256L * 6 * LANES);
    for (long i = 0; i < memory.byteSize() / 4; i++) {
      memory.setAtIndex(JAVA_INT, i, (random.nextInt() & 0xbfffbfff) | 0x38003800); // all finite
    }
    float[] before = new float[PARTIALS + 256 * LANES];
    for (int i = 0; i < PARTIALS; i++) {
      before[i] = random.nextFloat(-1, 1);
    }

    for (int count : new int[] {1, 3, 4, 17, 63, 64}) {
      var whole = new GemvKernels.Run(memory, 4, 5L * LANES * 4 + 8, count);
      var part = new GemvKernels.Run(memory.asSlice(400), 0, 6L * LANES * 4, (count + 1) / 2);
      var rows = new GemvKernels.Rows(packing, 1 + count % 5, part, whole, part, whole);
      assertThat(results(vectors, rows, before.clone()))
          .isEqualTo(results(ScalarGemvKernels.INSTANCE, rows, before.clone()));
    }

    var threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    var run = new GemvKernels.Run(memory, 0, 4L * LANES * 4, 64);
    var rows = new GemvKernels.Rows(packing, 4, run, run, run, run);
    long least = Long.MAX_VALUE;
    // A new shape can send a kernel back to the JIT, for an unknown number of rounds.
    for (int round = 0; round < 50_000 && least > 0; round++) {
      long start = threads.getCurrentThreadAllocatedBytes();
      run(vectors, rows, before);
      least = Math.min(least, threads.getCurrentThreadAllocatedBytes() - start);
    }
    assertThat(least).isZero();
  }

  private static float[] results(GemvKernels kernels, GemvKernels.Rows rows, float[] w) {
    run(kernels, rows, w);
    return Arrays.copyOf(w, DOTS + 4 * rows.pitch());
  }

  private static void run(GemvKernels kernels, GemvKernels.Rows rows, float[] w) {
    kernels.partialDots(w, PARTIALS, VECTOR, rows);
    for (int run = 0; run < 4; run++) {
      kernels.sumLanes(w, DOTS + run * rows.pitch(), PARTIALS + run * LANES, rows.pitch());
    }
    kernels.addWeighted(w, VECTOR, WEIGHTS, rows);
  }
}
