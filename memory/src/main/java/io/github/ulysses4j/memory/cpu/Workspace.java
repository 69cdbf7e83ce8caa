package io.github.ulysses4j.memory.cpu;

/**
 * Lays out one worker's matrices in a {@code float[]} that belongs to its thread. Vector code runs
 * about 40% faster on an array than on a segment. The array is kept for the thread's next call, and
 * is at most 6 MiB.
 */
public final class Workspace {
  private static final ThreadLocal<float[]> ARRAYS = ThreadLocal.withInitial(() -> new float[0]);
  private static final int LINE = CacheLines.BYTES / Float.BYTES;

  /** Smaller arrays have served only small problems, where finding the alignment does not pay. */
  private static final int MIN_ALIGNED_LENGTH = 1 << 14;

  private int size;

  public Workspace() {
    float[] array = ARRAYS.get();
    size = array.length < MIN_ALIGNED_LENGTH ? 0 : CacheLines.firstAligned(array);
  }

  /** Reserves this many floats, rounded up to whole cache lines, and returns their offset. */
  public int reserve(int floats) {
    int offset = size;
    size += Math.ceilDiv(floats, LINE) * LINE;
    return offset;
  }

  /** Returns an array that holds all that was reserved. Its last user's values are still in it. */
  public float[] array() {
    if (ARRAYS.get().length < size) {
      ARRAYS.set(new float[size + LINE]); // room to align the start next time
    }
    return ARRAYS.get();
  }
}
