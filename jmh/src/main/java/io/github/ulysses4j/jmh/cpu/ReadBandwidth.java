package io.github.ulysses4j.jmh.cpu;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.nio.ByteOrder.LITTLE_ENDIAN;

import io.github.ulysses4j.jmh.support.WrongResultException;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.concurrent.atomic.LongAdder;
import jdk.incubator.vector.IntVector;
import jdk.incubator.vector.VectorOperators;
import jdk.incubator.vector.VectorSpecies;

/** The limit for a memory-bound kernel: all worker threads read a buffer, and only add it up. */
public final class ReadBandwidth {
  private static final VectorSpecies<Integer> INTS = IntVector.SPECIES_PREFERRED;
  private static final int ITEM_BYTES = 1 << 20;

  private static final int PAGE_INTS = 1024;

  private final Tensor ones;

  /** Allocates the buffer, rounded up to whole work items. */
  ReadBandwidth(TensorArena arena, long bytes) {
    ones = arena.allocate(DType.I32, rounded(bytes) / Integer.BYTES).fill(1);
    // Make every page different, or a hypervisor might deduplicate them. The sum stays the same.
    for (long i = 0; i < ones.elementCount(); i += PAGE_INTS) {
      ones.segment().setAtIndex(JAVA_INT, i, 1 + (int) i);
      ones.segment().setAtIndex(JAVA_INT, i + 1, 1 - (int) i);
    }
  }

  public static long rounded(long bytes) {
    return Math.ceilDiv(bytes, ITEM_BYTES) * ITEM_BYTES;
  }

  /** Sums the buffer, reading each item as 1, 2 or 4 streams. The best count depends on the CPU. */
  long read(int streams) {
    var total = new LongAdder();
    MemorySegment memory = ones.segment();
    ones.device()
        .workers()
        .forEach(
            ones.byteSize() / ITEM_BYTES,
            _ -> item -> total.add(sum(memory.asSlice(item * ITEM_BYTES, ITEM_BYTES), streams)));
    if (total.sum() != ones.elementCount()) {
      throw new WrongResultException("The sum", (double) total.sum(), (double) ones.elementCount());
    }
    return total.sum();
  }

  private static int sum(MemorySegment item, int streams) {
    long size = INTS.vectorByteSize();
    long length = ITEM_BYTES / streams;
    long second = streams == 4 ? length : size;
    long third = streams == 1 ? 2 * size : ITEM_BYTES / 2;
    long step = 4 * size / streams;
    IntVector a = IntVector.zero(INTS);
    IntVector b = a;
    for (long at = 0; at < length; at += step) {
      a = a.add(IntVector.fromMemorySegment(INTS, item, at, LITTLE_ENDIAN));
      b = b.add(IntVector.fromMemorySegment(INTS, item, at + second, LITTLE_ENDIAN));
      a = a.add(IntVector.fromMemorySegment(INTS, item, at + third, LITTLE_ENDIAN));
      b = b.add(IntVector.fromMemorySegment(INTS, item, at + third + second, LITTLE_ENDIAN));
    }
    return a.add(b).reduceLanes(VectorOperators.ADD);
  }
}
