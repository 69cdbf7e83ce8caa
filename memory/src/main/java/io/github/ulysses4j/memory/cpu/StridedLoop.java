package io.github.ulysses4j.memory.cpu;

import static io.github.ulysses4j.memory.internal.MemoryInternals.INTERNALS;

import io.github.ulysses4j.memory.Workers;
import io.github.ulysses4j.memory.layout.CoalescedAxes;
import io.github.ulysses4j.memory.layout.ViewPair;
import java.util.function.Function;

/** Walks two tensors of one shape, in runs along the innermost of their {@link CoalescedAxes}. */
public final class StridedLoop {
  /**
   * The size of a thread's work item: large enough that the JDK copies it with streaming stores,
   * and small enough to spread a tensor over the threads.
   */
  private static final long ITEM_BYTES = 4 << 20;

  private StridedLoop() {}

  /** Work on one run. Indices and steps count elements, from each tensor's first element. */
  public interface Run {
    void apply(long target, long targetStep, long source, long sourceStep, int length);
  }

  /** Each thread that takes part gets its own {@link Run} from {@code perThread}. */
  public static void run(ViewPair pair, Workers workers, Function<ViewPair, Run> perThread) {
    long count = pair.target().elementCount();
    long perItem = ITEM_BYTES / pair.target().dtype().byteSize();
    CoalescedAxes axes = pair.axes();
    if (count > perItem) {
      INTERNALS.forEachWithoutQueueing(
          workers,
          Math.ceilDiv(count, perItem),
          _ -> {
            Run run = perThread.apply(pair);
            return item -> walk(axes, run, item * perItem, Math.min(count, (item + 1) * perItem));
          });
    } else if (count > 0) {
      walk(axes, perThread.apply(pair), 0, count);
    }
  }

  private static void walk(CoalescedAxes coalesced, Run run, long from, long to) {
    int axes = coalesced.count();
    long[] sizes = coalesced.sizes;
    long[] targetStrides = coalesced.targetStrides;
    long[] sourceStrides = coalesced.sourceStrides;
    long[] index = new long[axes];
    long target = 0;
    long source = 0;
    long rest = from;
    for (int axis = 0; axis < axes; axis++) {
      index[axis] = rest % sizes[axis];
      rest /= sizes[axis];
      target += index[axis] * targetStrides[axis];
      source += index[axis] * sourceStrides[axis];
    }
    for (long left = to - from; left > 0; ) {
      int length = (int) Math.min(left, sizes[0] - index[0]);
      run.apply(target, targetStrides[0], source, sourceStrides[0], length);
      left -= length;
      // Back to the start of this row, then on to the next like an odometer.
      for (int axis = 0; axis + 1 < axes; axis++) {
        target += targetStrides[axis + 1] - index[axis] * targetStrides[axis];
        source += sourceStrides[axis + 1] - index[axis] * sourceStrides[axis];
        index[axis] = 0;
        if (++index[axis + 1] < sizes[axis + 1]) {
          break;
        }
      }
    }
  }
}
