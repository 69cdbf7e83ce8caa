package io.github.ulysses4j.memory.cpu;

import static io.github.ulysses4j.memory.cpu.ElementAccess.getDouble;
import static io.github.ulysses4j.memory.cpu.ElementAccess.getLong;
import static io.github.ulysses4j.memory.cpu.ElementAccess.setDouble;
import static io.github.ulysses4j.memory.cpu.ElementAccess.setLong;
import static io.github.ulysses4j.memory.internal.MemoryInternals.INTERNALS;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.layout.ViewPair;
import java.lang.foreign.MemorySegment;

/** One thread's copy, cast or add, which it applies to each run of a {@link StridedLoop}. */
public final class CpuElementwise {
  /** Elements converted at a time; both buffers stay in the first-level cache. */
  private static final int CHUNK = 1024;

  private final MemorySegment target;
  private final MemorySegment source;
  private final DType targetType;
  private final DType sourceType;

  private CpuElementwise(ViewPair pair) {
    target = INTERNALS.span(pair.target());
    source = INTERNALS.span(pair.source());
    targetType = pair.target().dtype();
    sourceType = pair.source().dtype();
  }

  public static StridedLoop.Run copy(ViewPair pair) {
    var ops = new CpuElementwise(pair);
    return pair.keepsType() ? ops::copyBits : ops.convert(false);
  }

  public static StridedLoop.Run add(ViewPair pair) {
    return new CpuElementwise(pair).convert(true);
  }

  private void copyBits(long to, long toStep, long from, long fromStep, int length) {
    long width = targetType.byteSize();
    if (toStep == 1 && fromStep == 1) {
      MemorySegment.copy(source, from * width, target, to * width, length * width);
    } else if (toStep == 1 && fromStep == 0) {
      // A fill: write one element, then keep doubling what is there. Past a chunk, copy that
      // chunk again, since it is still in the first-level cache.
      MemorySegment.copy(source, from * width, target, to * width, width);
      for (long done = 1, count; done < length; done += count) {
        count = Math.min(Math.min(done, CHUNK), length - done);
        MemorySegment.copy(target, to * width, target, (to + done) * width, count * width);
      }
    } else {
      for (int i = 0; i < length; i++) {
        MemorySegment.copy(
            source, (from + i * fromStep) * width, target, (to + i * toStep) * width, width);
      }
    }
  }

  private StridedLoop.Run convert(boolean add) {
    StridedLoop.Run general =
        (to, toStep, from, fromStep, length) -> {
          for (int i = 0; i < length; i++) {
            if (add) {
              addOne(to + i * toStep, from + i * fromStep);
            } else {
              castOne(to + i * toStep, from + i * fromStep);
            }
          }
        };
    if (!FloatCopier.handles(targetType) || !FloatCopier.handles(sourceType)) {
      return general;
    }
    var targetCopier = new FloatCopier(target, targetType, CHUNK);
    var sourceCopier = new FloatCopier(source, sourceType, CHUNK);
    float[] values = new float[CHUNK];
    float[] old = new float[add ? CHUNK : 0];
    return (to, toStep, from, fromStep, length) -> {
      if (toStep != 1 || fromStep != 1) {
        general.apply(to, toStep, from, fromStep, length);
        return;
      }
      for (int done = 0; done < length; done += CHUNK) {
        int count = Math.min(CHUNK, length - done);
        sourceCopier.read(from + done, values, 0, count);
        if (add) {
          targetCopier.read(to + done, old, 0, count);
          for (int i = 0; i < count; i++) {
            values[i] += old[i];
          }
        }
        targetCopier.write(to + done, values, 0, count);
      }
    };
  }

  private void castOne(long to, long from) {
    if (sourceType.isFloatingPoint()) {
      setDouble(target, targetType, to, getDouble(source, sourceType, from));
    } else {
      setLong(target, targetType, to, getLong(source, sourceType, from));
    }
  }

  private void addOne(long to, long from) {
    if (targetType.isFloatingPoint()) {
      double sum = getDouble(target, targetType, to) + getDouble(source, sourceType, from);
      // Unless an operand is f64, round the sum to f32 as the contiguous path does, so that the
      // bits do not depend on the strides.
      boolean wide = targetType == DType.F64 || sourceType == DType.F64;
      setDouble(target, targetType, to, wide ? sum : (float) sum);
    } else {
      long old = getLong(target, targetType, to);
      setLong(target, targetType, to, saturatedSum(old, getLong(source, sourceType, from)));
    }
  }

  private static long saturatedSum(long a, long b) {
    long sum = a + b;
    if (((a ^ sum) & (b ^ sum)) >= 0) {
      return sum;
    }
    return a < 0 ? Long.MIN_VALUE : Long.MAX_VALUE;
  }
}
