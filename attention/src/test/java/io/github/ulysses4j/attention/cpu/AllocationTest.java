package io.github.ulysses4j.attention.cpu;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.management.ThreadMXBean;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.management.ManagementFactory;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** If the JIT boxes a kernel's vectors on the heap, it silently runs up to 50 times slower. */
class AllocationTest {
  private static final ThreadMXBean THREADS = (ThreadMXBean) ManagementFactory.getThreadMXBean();

  /** Enough for the workspaces of both passes. Boxed vectors would take hundreds of megabytes. */
  private static final long MOST_BYTES = 4 << 20;

  /** Enough for a little more bookkeeping, but not for one boxed vector in each further panel. */
  private static final long MOST_GROWTH = 16 << 10;

  private static final int MOST_ROUNDS = 40;

  @BeforeAll
  static void useVectorKernels() {
    WarmKernels.require();
  }

  @ParameterizedTest
  @EnumSource(names = {"F32", "BF16", "F16"})
  void warmPassesAllocateLittleAndNoMoreForMoreTiles(DType dtype) {
    try (var device = Device.openCpu(Runnable::run, 1);
        var arena = TensorArena.on(device)) {
      var runs = new LocalAttentionRunner(LocalAttention.on(device), arena);
      // Only the window differs, so both runs have the same strips and workspaces.
      Runnable few = runs.repeatable(new CaseInputs(layer(dtype).window(16, 0)));
      Runnable many = runs.repeatable(new CaseInputs(layer(dtype).window(900, 900)));
      long bytes = Long.MAX_VALUE;
      long growth = Long.MAX_VALUE;
      // The JIT needs an unknown number of rounds to compile the code around the kernels.
      for (int round = 0;
          round < MOST_ROUNDS && (bytes >= MOST_BYTES || growth >= MOST_GROWTH);
          round++) {
        long baseline = allocatedBy(few);
        bytes = allocatedBy(many);
        growth = Math.abs(bytes - baseline);
      }
      assertThat(bytes).as("bytes allocated").isLessThan(MOST_BYTES);
      assertThat(growth).as("more bytes for more tiles").isLessThan(MOST_GROWTH);
    }
  }

  private static AttentionCase layer(DType dtype) {
    var masks = new CaseMasks().mask(DType.BOOL, "qk").bias(dtype, "qk");
    return AttentionCase.withEveryOption(1024).heads(2, 1).dims(40, 24).dtype(dtype).with(masks);
  }

  private static long allocatedBy(Runnable work) {
    long before = THREADS.getCurrentThreadAllocatedBytes();
    work.run();
    return THREADS.getCurrentThreadAllocatedBytes() - before;
  }
}
