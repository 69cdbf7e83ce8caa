package io.github.ulysses4j.memory;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static io.github.ulysses4j.memory.internal.MemoryInternals.INTERNALS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatIndexOutOfBoundsException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.DisabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Host access and a caller's own memory, which {@link DeviceContract} leaves out. */
class TensorTest {
  private final float[] values = {0, 1, 2, 3, 4, 5};
  private final Tensor matrix = Tensor.wrap(values, 2, 3);

  @Test
  void aPlaceholderHasTheViewsOfAContiguousTensorButNoElements() {
    Tensor huge = INTERNALS.placeholder(DType.BF16, 1L << 40, 8);
    assertThat(huge.slice(0, 5, 1L << 39).isContiguous()).isTrue();
    assertThat(huge.slice(1, 0, 4).isContiguous()).isFalse();
    Tensor row = huge.select(0, 3);
    assertThatThrownBy(() -> row.get(0)).hasMessageContaining("placeholder");
    assertThatThrownBy(() -> row.fill(1)).hasMessageContaining("placeholder");
    assertThatThrownBy(row::toFloatArray).hasMessageContaining("placeholder");
  }

  @Test
  void aPlaceholderMayHoldMoreThanALongCanCount() {
    Tensor huge = INTERNALS.placeholder(F32, 1L << 40, 1L << 40, 6);
    assertThat(huge.elementCount()).isEqualTo(Long.MAX_VALUE);
    assertThat(huge.byteSize()).isEqualTo(Long.MAX_VALUE);
    assertThat(huge.slice(0, 7, 1L << 39).isContiguous()).isTrue();
    assertThat(huge.slice(2, 0, 3).isContiguous()).isFalse();
    assertThat(huge.transpose(0, 2).select(1, 5).byteSize()).isEqualTo(24L << 40);
    assertThat(huge.slice(2, 0, 0).elementCount()).isZero();
    assertThat(huge.reshape(1L << 41, 3, 1L << 40).shape()).containsExactly(1L << 41, 3, 1L << 40);
    assertRefused(() -> huge.reshape(1L << 41, 1L << 41), "must keep them all");
    assertRefused(() -> INTERNALS.placeholder(F32, 2, -1), "negative size");

    Tensor countable = INTERNALS.placeholder(F32, 1L << 62);
    assertThat(countable.elementCount()).isEqualTo(1L << 62);
    assertThat(countable.byteSize()).isEqualTo(Long.MAX_VALUE);
  }

  @Test
  void readsAndWritesAWrappedArrayInPlace() {
    matrix.transpose(0, 1).set(new long[] {2, 0}, 9);
    assertThat(values[2]).isEqualTo(9);
    assertThat(matrix.get(1, 1)).isEqualTo(4);
    assertThat(matrix.select(1, 1).segment().byteSize()).isEqualTo(16);
  }

  @ParameterizedTest
  @EnumSource
  void worksOnUnalignedMemory(DType dtype) {
    MemorySegment memory = Arena.ofAuto().allocate(64, 8).asSlice(1);
    Tensor tensor = Tensor.wrap(memory, dtype, 2).copyFrom(matrix.select(0, 0).slice(0, 0, 2));
    assertThat(tensor.toFloatArray()).containsExactly(0, 1);
  }

  @Test
  void closesWithTheCallersArena() {
    Tensor tensor;
    try (Arena arena = Arena.ofShared()) {
      tensor = Tensor.wrap(arena.allocate(4), F32, 1);
    }
    assertThatIllegalStateException()
        .isThrownBy(() -> tensor.get(0))
        .withMessageContaining("is closed");
  }

  @Test
  void refusesMemoryThatDoesNotSuit() {
    MemorySegment memory = MemorySegment.ofArray(values);
    assertRefused(() -> Tensor.wrap(values, 5), "has 5 elements, but the array has 6");
    assertRefused(() -> Tensor.wrap(memory, F32, 7), "spans 28 bytes, but the segment has 24");
    assertRefused(() -> Tensor.wrap(memory, F32, -1), "negative size");
    assertRefused(() -> Tensor.wrap(memory, F32, 1L << 32, 1L << 32), "more bytes than a long");
    assertRefused(() -> Tensor.wrap(memory, F32, new long[] {2}, new long[] {-1}), "none negative");
    try (Arena confined = Arena.ofConfined()) {
      assertRefused(() -> Tensor.wrap(confined.allocate(4), F32, 1), "confined to one thread");
    }
  }

  @Test
  void refusesToWriteReadOnlyOrRepeatedElements() {
    MemorySegment memory = MemorySegment.ofArray(values);
    assertRefused(() -> Tensor.wrap(memory.asReadOnly(), F32, 6).fill(0), "read-only");
    assertRefused(
        () -> Tensor.wrap(memory, F32, new long[] {2}, new long[] {0}).fill(0), "stride of 0");
  }

  @Test
  void expandRepeatsElementsInAViewThatCannotBeWritten() {
    Tensor column = Tensor.wrap(new float[] {1, 2, 3, 4}, 2, 2).slice(1, 1, 1);
    assertThat(column.expand(2, 3).toFloatArray()).containsExactly(2, 2, 2, 4, 4, 4);
    assertThat(column.expand(2, 3).isWritable()).isFalse();
    assertThat(column.expand(2, 1).isWritable()).isTrue();
  }

  @Test
  void refusesViewsThatDoNotFit() {
    assertRefused(() -> matrix.expand(4, 3), "only axes of size 1 can change");
    assertRefused(() -> matrix.reshape(4), "must keep them all");
    assertRefused(() -> matrix.transpose(0, 1).reshape(6), "not contiguous");
    assertRefused(() -> matrix.get(1), "one number for each axis");
    assertThatIndexOutOfBoundsException()
        .isThrownBy(() -> matrix.slice(1, 2, 2))
        .withMessageContaining("does not fit axis 1 of shape [2, 3]");
    assertThatIndexOutOfBoundsException()
        .isThrownBy(() -> matrix.select(2, 0))
        .withMessageContaining("no axis 2");
  }

  @Test
  @DisabledOnOs(value = OS.WINDOWS, disabledReason = "files are not sparse by default")
  void reachesRowsPastTwoToThe31Elements(@TempDir Path folder) throws IOException {
    try (var file = new RandomAccessFile(folder.resolve("sparse").toFile(), "rw");
        Arena arena = Arena.ofShared()) {
      long bytes = ((1L << 31) + 2) * BF16.byteSize();
      file.setLength(bytes);
      MemorySegment memory = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, bytes, arena);
      Tensor rows = Tensor.wrap(memory, BF16, new long[] {3, 2}, new long[] {1L << 30, 1});
      rows.copyFrom(matrix.reshape(3, 2)).add(matrix.reshape(3, 2));
      rows.select(1, 0).fill(7);
      Tensor flat = Tensor.wrap(memory, BF16, (1L << 31) + 2);
      assertThat(rows.toFloatArray()).containsExactly(7, 2, 7, 6, 7, 10);
      assertThat(flat.slice(0, 1L << 31, 2).toFloatArray()).containsExactly(7, 10);
      assertThat(flat.get((1L << 31) + 1)).isEqualTo(10);
      assertThatIllegalStateException()
          .isThrownBy(flat::toFloatArray)
          .withMessageContaining("a slice at a time");
    }
  }

  private static void assertRefused(ThrowingCallable call, String message) {
    assertThatIllegalArgumentException().isThrownBy(call).withMessageContaining(message);
  }
}
