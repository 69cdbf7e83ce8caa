package io.github.ulysses4j.collectives.transport;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/** Independent copies between matching views, gathered so that one kernel can make them. */
public final class CopyBatch {
  /** 64 KiB, the most that a GPU uploads without making the host wait. */
  private static final int UPLOAD_WORDS = 8 << 10;

  private final List<Tensor> targets = new ArrayList<>();
  private final List<Tensor> sources = new ArrayList<>();

  /** Returns a batch that holds the copies of what a rank sends to itself. */
  public static CopyBatch toSelf(int rank, Round round) {
    var copies = new CopyBatch();
    List<Tensor> sends = Transfer.viewsFor(rank, round.sends());
    List<Tensor> receives = Transfer.viewsFor(rank, round.receives());
    for (int i = 0; i < sends.size(); i++) {
      copies.add(receives.get(i), sends.get(i));
    }
    return copies;
  }

  /** Writes words to the start of an i64 vector, without making the host wait for a GPU. */
  public static void upload(Tensor target, long[] words) {
    Tensor host = Tensor.wrap(MemorySegment.ofArray(words), DType.I64, words.length);
    for (int start = 0; start < words.length; start += UPLOAD_WORDS) {
      int count = Math.min(UPLOAD_WORDS, words.length - start);
      target.slice(0, start, count).copyFrom(host.slice(0, start, count));
    }
  }

  /** Returns false for empty views, and for views of the same elements, as in a gather in place. */
  static boolean needsCopy(Tensor target, Tensor source) {
    return target.elementCount() > 0 && !MemoryInternals.INTERNALS.areSame(target, source);
  }

  /** Adds a copy, unless there is nothing to move. */
  public void add(Tensor target, Tensor source) {
    if (needsCopy(target, source)) {
      targets.add(target);
      sources.add(source);
    }
  }

  /** Makes the copies within this device in one kernel, and any others one by one. */
  public void runOn(Device device) {
    var together = new CopyBatch();
    for (int i = 0; i < targets.size(); i++) {
      Tensor target = targets.get(i);
      Tensor source = sources.get(i);
      if (target.device() == device && source.device() == device) {
        together.targets.add(target);
        together.sources.add(source);
      } else {
        target.copyFrom(source);
      }
    }
    if (!together.targets.isEmpty()) {
      device.copyAll(together.targets, together.sources);
    }
  }

  /**
   * As {@link #runOn}, but with no kernel if all views are contiguous: the GPU's copy engines can
   * move those.
   */
  void runWithoutNeedlessKernel(Device device) {
    if (targets.stream().allMatch(Tensor::isContiguous)
        && sources.stream().allMatch(Tensor::isContiguous)) {
      IntStream.range(0, targets.size()).forEach(i -> targets.get(i).copyFrom(sources.get(i)));
    } else {
      runOn(device);
    }
  }
}
