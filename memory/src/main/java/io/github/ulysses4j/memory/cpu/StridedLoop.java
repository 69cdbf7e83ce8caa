package io.github.ulysses4j.memory.cpu;

import static io.github.ulysses4j.memory.internal.MemoryInternals.INTERNALS;

import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.Workers;
import io.github.ulysses4j.memory.layout.CoalescedAxes;
import java.util.function.Supplier;

/** Walks two tensors of one shape, in runs along the innermost of their {@link CoalescedAxes}. */
public final class StridedLoop {
  /**
   * The size of a thread's work item: large enough that the JDK copies it with streaming stores,
   * and small enough to spread a tensor over the threads.
   */
  private static final long ITEM_BYTES = 4 << 20;

  private final long count;
  private final long itemElements;

  // Innermost axis first.
  private final long[] sizes;
  private final long[] targetStrides;
  private final long[] sourceStrides;
  private final int axes;

  /** Work on one run. Indices and steps count elements, from each tensor's first element. */
  public interface Run {
    void apply(long target, long targetStep, long source, long sourceStep, int length);
  }

  public StridedLoop(Tensor target, Tensor source) {
    count = target.elementCount();
    itemElements = ITEM_BYTES / target.dtype().byteSize();
    var coalesced = new CoalescedAxes(target, source);
    axes = coalesced.count();
    sizes = coalesced.sizes;
    targetStrides = coalesced.targetStrides;
    sourceStrides = coalesced.sourceStrides;
  }

  public void run(Workers workers, Supplier<Run> perThread) {
    if (count > itemElements) {
      INTERNALS.forEachWithoutQueueing(
          workers,
          Math.ceilDiv(count, itemElements),
          _ -> {
            Run run = perThread.get();
            return item ->
                walk(run, item * itemElements, Math.min(count, (item + 1) * itemElements));
          });
    } else if (count > 0) {
      walk(perThread.get(), 0, count);
    }
  }

  private void walk(Run run, long from, long to) {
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
