package io.github.ulysses4j.memory;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static io.github.ulysses4j.memory.DType.U8;
import static org.assertj.core.api.Assertions.assertThat;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;

/** Checks the search for shared memory against a list of the bytes that each view touches. */
class OverlapsTest {
  private static final long SEED = 20240611;
  private static final MemorySegment MEMORY = MemorySegment.ofArray(new byte[4096]);

  private record View(Tensor tensor, BitSet bytes) {}

  @Test
  void viewsOverlapExactlyWhenTheyShareAByte() {
    var random = new Random(SEED);
    int overlapping = 0;
    for (int i = 0; i < 5000; i++) {
      View a = anyView(random);
      View b = anyView(random);
      assertThat(Overlaps.between(a.tensor, b.tensor))
          .as("case %d", i)
          .isEqualTo(a.bytes.intersects(b.bytes));
      assertThat(a.tensor.isWritable())
          .as("case %d", i)
          .isEqualTo(a.bytes.cardinality() == a.tensor.byteSize());
      overlapping += a.bytes.intersects(b.bytes) ? 1 : 0;
    }
    assertThat(overlapping).isBetween(500, 4500);
  }

  @Test
  void aSearchOfManyViewsFindsWhatComparingAllPairsDoes() {
    var random = new Random(SEED);
    Tensor whole = Tensor.wrap(MEMORY, BF16, 4, 8, 8, 8);
    int overlapping = 0;
    for (int i = 0; i < 2000; i++) {
      var views = new ArrayList<Tensor>();
      for (int count = random.nextInt(2, 12); count > 0; count--) {
        Tensor box = random.nextInt(20) == 0 ? anyView(random).tensor : whole;
        for (int axis = 0; axis < box.axes() && box.elementCount() > 0; axis++) {
          long start = random.nextLong(box.size(axis));
          box = box.slice(axis, start, 1 + random.nextLong(box.size(axis) - start));
        }
        views.add(box);
      }
      int written = random.nextInt(views.size() + 1);
      boolean expected = false;
      for (int a = 0; a < written; a++) {
        for (int b = a + 1; b < views.size(); b++) {
          expected |= Overlaps.between(views.get(a), views.get(b));
        }
      }
      var found = Overlaps.among(views.subList(0, written), views.subList(written, views.size()));
      assertThat(found.isPresent()).as("case %d", i).isEqualTo(expected);
      overlapping += expected ? 1 : 0;
    }
    assertThat(overlapping).isBetween(200, 1800);
  }

  @Test
  void longViewsThatInterleaveAreToldApart() {
    try (Arena arena = Arena.ofShared()) {
      Tensor all = Tensor.wrap(arena.allocate(12 << 20), U8, 12 << 20);
      Tensor even = all.reshape(6 << 20, 2).select(1, 0);
      assertThat(Overlaps.between(even, all.reshape(3 << 20, 4).select(1, 3))).isFalse();
      assertThat(Overlaps.between(even, all.reshape(4 << 20, 3).select(1, 1))).isTrue();
      Tensor fours = all.reshape(3 << 20, 4).select(1, 0);
      assertThat(Overlaps.between(fours, all.reshape(2 << 20, 6).select(1, 1))).isFalse();
    }
  }

  @Test
  void twoWrappersOfOneArrayOverlapAndThoseOfTwoDoNot() {
    float[] values = new float[4];
    Tensor readOnly = Tensor.wrap(MemorySegment.ofArray(values).asReadOnly(), F32, 4);
    assertThat(Overlaps.between(Tensor.wrap(values, 4), readOnly)).isTrue();
    assertThat(Overlaps.between(Tensor.wrap(new float[4], 4), readOnly)).isFalse();
  }

  private static View anyView(Random random) {
    DType dtype = List.of(U8, BF16, F32).get(random.nextInt(3));
    long[] shape = random.longs(3, random.nextInt(30) == 0 ? 0 : 1, 5).toArray();
    long[] strides = random.longs(3, 0, 20).toArray();
    int start = random.nextInt(60);
    var bytes = new BitSet();
    for (long i = 0; i < shape[0] * shape[1] * shape[2]; i++) {
      long element =
          i % shape[0] * strides[0]
              + i / shape[0] % shape[1] * strides[1]
              + i / shape[0] / shape[1] * strides[2];
      int first = start + (int) element * dtype.byteSize();
      bytes.set(first, first + dtype.byteSize());
    }
    return new View(Tensor.wrap(MEMORY.asSlice(start), dtype, shape, strides), bytes);
  }
}
