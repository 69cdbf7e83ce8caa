package io.github.ulysses4j.memory;

import io.github.ulysses4j.memory.layout.StrideSumSearch;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;

/**
 * Finds views that share memory, whatever their strides and types. It looks only at addresses, so
 * it never waits for a GPU. Views that interleave, as those of a packed QKV do, share nothing.
 */
final class Overlaps {
  /** Up to this many views are quicker to compare in pairs than to sort. */
  private static final int FEW = 4;

  private record View(Tensor tensor, boolean written, long start) {}

  /** The bytes that a view can touch, as offsets modulo the period of the current search. */
  private record Range(View view, long from, long to) {}

  private Overlaps() {}

  static boolean between(Tensor one, Tensor other) {
    if (!hasBytes(one) || !hasBytes(other)) {
      return false;
    }
    long gap = startOf(other) - startOf(one);
    if (gap >= one.spanBytes() || -gap >= other.spanBytes() || !inOneAddressSpace(one, other)) {
      return false;
    }
    var sums = new StrideSumSearch();
    for (int axis = 0; axis < one.axes(); axis++) {
      sums.add(strideBytes(one, axis), 0, one.size(axis) - 1);
    }
    for (int axis = 0; axis < other.axes(); axis++) {
      sums.add(strideBytes(other, axis), 1 - other.size(axis), 0);
    }
    return sums.canReach(gap - one.dtype().byteSize() + 1, gap + other.dtype().byteSize() - 1);
  }

  /** Returns whether the two are one nonempty view: equal in memory, type, shape and strides. */
  static boolean areSame(Tensor one, Tensor other) {
    if (!hasBytes(one)
        || !hasBytes(other)
        || startOf(one) != startOf(other)
        || one.dtype() != other.dtype()
        || !Arrays.equals(one.shape(), other.shape())) {
      return false;
    }
    for (int axis = 0; axis < one.axes(); axis++) {
      if (strideBytes(one, axis) != strideBytes(other, axis)) {
        return false;
      }
    }
    return inOneAddressSpace(one, other);
  }

  /** Finds a written view and another view, of either list, that shares memory with it. */
  static Optional<List<Tensor>> among(List<Tensor> written, List<Tensor> read) {
    var views = new ArrayList<View>();
    collect(views, written, true);
    collect(views, read, false);
    return search(views, Long.MAX_VALUE);
  }

  private static void collect(List<View> views, List<Tensor> tensors, boolean written) {
    for (Tensor tensor : tensors) {
      if (hasBytes(tensor)) {
        views.add(new View(tensor, written, startOf(tensor)));
      }
    }
  }

  /**
   * Sorts the views into groups whose address ranges intersect modulo the period, and searches each
   * group with its next smaller stride as the period. That separates the slices of one tensor axis
   * by axis, so the many views of an all-to-all need not be compared pair by pair.
   */
  private static Optional<List<Tensor>> search(List<View> views, long period) {
    if (views.size() <= FEW || period == 0) {
      return compareInPairs(views);
    }
    for (List<View> group : groups(views, period)) {
      if (group.size() > 1) {
        Optional<List<Tensor>> found = search(group, largestStrideBelow(period, group));
        if (found.isPresent()) {
          return found;
        }
      }
    }
    return Optional.empty();
  }

  private static List<List<View>> groups(List<View> views, long period) {
    long origin = Long.MAX_VALUE;
    for (View view : views) {
      origin = Math.min(origin, view.start);
    }
    var ranges = new ArrayList<Range>();
    for (View view : views) {
      long from = (view.start - origin) % period;
      long to = from + view.tensor.dtype().byteSize();
      for (int axis = 0; axis < view.tensor.axes(); axis++) {
        to += (view.tensor.size(axis) - 1) * (strideBytes(view.tensor, axis) % period);
      }
      if (to > period) {
        return List.of(views); // a range wraps around, so this period separates nothing
      }
      ranges.add(new Range(view, from, to));
    }
    ranges.sort(Comparator.comparingLong(Range::from));
    var groups = new ArrayList<List<View>>();
    long end = 0;
    for (Range range : ranges) {
      if (range.from >= end) {
        groups.add(new ArrayList<>());
      }
      groups.getLast().add(range.view);
      end = Math.max(end, range.to);
    }
    return List.copyOf(groups);
  }

  /** Returns the written views' largest stride that is below the period, or else 0. */
  private static long largestStrideBelow(long period, List<View> group) {
    long largest = 0;
    for (View view : group) {
      for (int axis = 0; view.written && axis < view.tensor.axes(); axis++) {
        long stride = strideBytes(view.tensor, axis);
        largest = stride < period ? Math.max(largest, stride) : largest;
      }
    }
    return largest;
  }

  private static Optional<List<Tensor>> compareInPairs(List<View> views) {
    for (int i = 0; i < views.size(); i++) {
      View view = views.get(i);
      for (int j = 0; view.written && j < views.size(); j++) {
        View other = views.get(j);
        if ((j > i || !other.written) && between(view.tensor, other.tensor)) {
          return Optional.of(List.of(view.tensor, other.tensor));
        }
      }
    }
    return Optional.empty();
  }

  private static boolean hasBytes(Tensor tensor) {
    return tensor.elementCount() > 0 && !tensor.isPlaceholder();
  }

  private static long strideBytes(Tensor tensor, int axis) {
    return tensor.size(axis) > 1 ? tensor.stride(axis) * tensor.dtype().byteSize() : 0;
  }

  /** For a Java array, this is the offset in the array. */
  private static long startOf(Tensor tensor) {
    return tensor.storage().region() instanceof MemoryRegion.Host host
        ? host.segment().address() + tensor.firstByte()
        : tensor.address();
  }

  /** Returns whether the two are in one address space. Two different Java arrays are not. */
  private static boolean inOneAddressSpace(Tensor one, Tensor other) {
    MemoryRegion mine = one.storage().region();
    MemoryRegion theirs = other.storage().region();
    if (mine instanceof MemoryRegion.Host a && theirs instanceof MemoryRegion.Host b) {
      return a.segment().asOverlappingSlice(b.segment()).isPresent();
    }
    return mine.isOnHost() == theirs.isOnHost() && !isArray(mine) && !isArray(theirs);
  }

  private static boolean isArray(MemoryRegion region) {
    return region instanceof MemoryRegion.Host host && !host.segment().isNative();
  }
}
