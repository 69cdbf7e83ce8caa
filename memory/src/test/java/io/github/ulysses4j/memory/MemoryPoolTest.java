package io.github.ulysses4j.memory;

import static io.github.ulysses4j.memory.DType.F32;
import static io.github.ulysses4j.memory.DType.I64;
import static io.github.ulysses4j.memory.DType.U8;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

class MemoryPoolTest {
  private final Device device = Device.openCpu();
  private final MemoryPool pool = device.memory();
  private final TensorArena arena = TensorArena.on(device);

  @AfterEach
  void close() {
    arena.close();
    device.close();
  }

  @Test
  void roundsRequestsUpByLittle() {
    var random = new Random(1);
    for (int i = 0; i < 1000; i++) {
      long bytes = random.nextLong(1L << random.nextInt(1, 60));
      assertThat(MemoryPool.blockSize(bytes) - bytes).isBetween(0L, Math.max(63, bytes / 32));
    }
  }

  @Test
  void alignsTensorsTo64Bytes() {
    assertThat(arena.allocate(U8, 3).segment().address() % 64).isZero();
  }

  @Test
  void leavesCachedBlocksOutOfThePeak() {
    arena.release(arena.allocate(U8, 4096));
    arena.release(arena.allocate(U8, 1024));
    assertThat(pool.cachedBytes()).isEqualTo(5120);
    assertThat(pool.peakBytes()).isEqualTo(4096);
  }

  @Test
  void dropsCachedBlocksToStayWithinTheLimit() {
    pool.setLimit(4096);
    arena.release(arena.allocate(U8, 3072));
    assertThat(pool.cachedBytes()).isEqualTo(3072);
    arena.allocate(U8, 2048);
    assertThat(pool.cachedBytes()).isZero();
  }

  @Test
  void dropsTheSizeUsedLongestAgoFirst() {
    List.of(arena.allocate(U8, 1024), arena.allocate(U8, 1024), arena.allocate(U8, 2048))
        .forEach(arena::release);
    pool.setLimit(2048);
    arena.allocate(U8, 2048);
    assertThat(pool.systemAllocations()).isEqualTo(3);
  }

  @Test
  void aLimitBelowTheUseSparesOpenTensors() {
    Tensor tensor = arena.allocate(F32, 256).fill(3);
    pool.setLimit(0);
    assertThat(tensor.get(255)).isEqualTo(3);
    arena.release(tensor);
    assertThat(pool.cachedBytes()).isZero();
  }

  @Test
  void refusesANegativeLimit() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> pool.setLimit(-1))
        .withMessageContaining("limit is -1");
  }

  @Test
  void staysUsableAfterTheSystemRefuses() {
    assertThatExceptionOfType(MemoryLimitException.class)
        .isThrownBy(() -> arena.allocate(U8, 1L << 59))
        .withMessageContaining("The system refused 512.00 PiB");
    arena.allocate(U8, 64);
    assertThat(pool.peakBytes()).isEqualTo(64);
  }

  @Test
  void aStaleSegmentReadsOrThrowsButNeverCrashes() {
    Tensor tensor = arena.allocate(U8, 1 << 20).fill(1);
    MemorySegment stale = tensor.segment();
    arena.release(tensor);
    arena.release(arena.allocate(U8, 1 << 20).fill(2));
    assertThat(stale.get(JAVA_BYTE, 0)).isEqualTo((byte) 2);
    pool.trim();
    assertThatIllegalStateException()
        .isThrownBy(() -> stale.get(JAVA_BYTE, 0))
        .withMessageContaining("closed");
  }

  @Test
  void boundsTheCacheWhenSizesKeepChanging() {
    for (long bytes = 1 << 20; bytes < 4 << 20; bytes += 1 << 15) {
      arena.release(arena.allocate(U8, bytes));
      assertThat(pool.cachedBytes()).isLessThanOrEqualTo(2 * pool.peakBytes() + (64 << 20));
    }
  }

  @Test
  void scopesKeepNoMemory() {
    for (int round = 0; round < 100_000; round++) {
      try (var scope = TensorArena.on(device)) {
        scope.allocate(F32, 100).get(99);
      }
    }
    assertThat(pool.liveBytes()).isZero();
    assertThat(pool.systemAllocations()).isEqualTo(1);
  }

  @Test
  void neverGivesOneBlockToTwoThreads() {
    device
        .workers()
        .forEach(
            20_000,
            _ ->
                item -> {
                  Tensor tensor = arena.allocate(I64, 8).fill((double) item);
                  assertThat(tensor.get(7)).isEqualTo((double) item);
                  arena.release(tensor);
                });
    assertThat(pool.liveBytes()).isZero();
  }
}
