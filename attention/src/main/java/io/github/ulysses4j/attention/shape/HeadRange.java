package io.github.ulysses4j.attention.shape;

import io.github.ulysses4j.memory.Tensor;

/** Consecutive heads, by their global indices. */
public record HeadRange(int first, int count) {
  public static final HeadRange NONE = new HeadRange(0, 0);

  public static HeadRange all(int count) {
    return new HeadRange(0, count);
  }

  public int end() {
    return first + count;
  }

  /** Returns one of several nearly equal parts. The larger ones come first. */
  public HeadRange part(int index, int parts) {
    int start = (int) TokenRange.evenCut(count, parts, index);
    return new HeadRange(first + start, (int) TokenRange.evenCut(count, parts, index + 1) - start);
  }

  /** Returns the KV heads that these query heads use, under GQA with this group size. */
  public HeadRange kvHeads(int groupSize) {
    int firstKv = first / groupSize;
    return count == 0 ? NONE : new HeadRange(firstKv, (end() - 1) / groupSize - firstKv + 1);
  }

  /** Returns those of these query heads that use the given KV heads. */
  public HeadRange using(HeadRange kv, int groupSize) {
    int start = Math.max(first, kv.first * groupSize);
    return new HeadRange(start, Math.min(end(), kv.end() * groupSize) - start);
  }

  /**
   * Slices these heads out of a tensor of all heads, which has one of the shapes of {@link Axes}.
   */
  public Tensor of(Tensor allHeads) {
    return allHeads.slice(Axes.heads(allHeads), first, count);
  }
}
