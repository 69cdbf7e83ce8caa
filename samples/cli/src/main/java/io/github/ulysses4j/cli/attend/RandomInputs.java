package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;

/**
 * Random tensors with mean 0 and variance 1. Each element is a hash of the seed and the element's
 * global index, so any rank can generate any row, and the values do not depend on the sharding.
 */
public record RandomInputs(long seed, DType dtype) implements InputSource {
  private static final long GOLDEN_RATIO = 0x9e3779b97f4a7c15L;
  private static final int ROWS_PER_ITEM = 1024;

  // An element is the sum of a hash's four 16-bit parts, which is close to normal.
  private static final int MEAN = 2 * 0xffff;
  private static final float UNIT = (float) (Math.sqrt(3) / 0x10000);

  /** Returns a job on random tensors, with a backward pass. */
  public static AttentionJob job(
      AttentionShape shape, long seq, AttentionOptions options, long seed, FileLayout.Order order) {
    var inputs = new RandomInputs(seed, shape.dtype());
    return new AttentionJob(
        shape, seq, seq, options, List.of(), inputs, true, null, new FileLayout(order, true));
  }

  @Override
  public void read(InputRole role, long start, Tensor into) {
    long items = Math.ceilDiv(into.size(0) * into.size(1) * into.size(2), ROWS_PER_ITEM);
    into.device().workers().forEach(items, _ -> item -> writeRows(role, start, into, item));
  }

  /** Generates the vector of one token and head, rounded to the tensor's type. */
  void row(InputRole role, long batchRow, long position, long head, float[] into) {
    long key = hash(hash(hash(hash(hash(0, seed), stream(role)), batchRow), position), head);
    for (int i = 0; i < into.length; i++) {
      long bits = hash(key, i);
      long pairs = (bits & 0x0000ffff0000ffffL) + ((bits >>> 16) & 0x0000ffff0000ffffL);
      into[i] = round((float) ((int) pairs + (int) (pairs >>> 32) - MEAN) * UNIT);
    }
  }

  private void writeRows(InputRole role, long start, Tensor into, long item) {
    MemorySegment memory = into.segment();
    long tokens = into.size(1);
    long heads = into.size(2);
    float[] values = new float[(int) into.size(3)];
    short[] halves = new short[values.length];
    long end = Math.min((item + 1) * ROWS_PER_ITEM, into.size(0) * tokens * heads);
    for (long index = item * ROWS_PER_ITEM; index < end; index++) {
      long batchRow = index / heads / tokens;
      long token = index / heads % tokens;
      long head = index % heads;
      row(role, batchRow, start + token, head, values);
      long at = batchRow * into.stride(0) + token * into.stride(1) + head * into.stride(2);
      if (dtype == DType.F32) {
        MemorySegment.copy(values, 0, memory, ValueLayout.JAVA_FLOAT, 4 * at, values.length);
      } else {
        for (int i = 0; i < values.length; i++) {
          halves[i] =
              dtype == DType.F16
                  ? Float.floatToFloat16(values[i])
                  : (short) (Float.floatToRawIntBits(values[i]) >>> 16);
        }
        MemorySegment.copy(halves, 0, memory, ValueLayout.JAVA_SHORT, 2 * at, halves.length);
      }
    }
  }

  private float round(float value) {
    if (dtype == DType.BF16) {
      return Float.intBitsToFloat((Float.floatToRawIntBits(value) + 0x8000) & 0xffff0000);
    }
    return dtype == DType.F16 ? Float.float16ToFloat(Float.floatToFloat16(value)) : value;
  }

  /** Hashes the name, not the ordinal, so adding a role cannot change the tensors of a seed. */
  private static long stream(InputRole role) {
    return role.toString().hashCode();
  }

  /** Returns output {@code index} of the SplitMix64 generator that starts from {@code key}. */
  private static long hash(long key, long index) {
    long z = key + (index + 1) * GOLDEN_RATIO;
    z = (z ^ (z >>> 30)) * 0xbf58476d1ce4e5b9L;
    z = (z ^ (z >>> 27)) * 0x94d049bb133111ebL;
    return z ^ (z >>> 31);
  }
}
