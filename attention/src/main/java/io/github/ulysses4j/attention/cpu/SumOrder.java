package io.github.ulysses4j.attention.cpu;

import io.github.ulysses4j.attention.cpu.scores.ScoreStrip;
import io.github.ulysses4j.memory.Workers;
import java.util.List;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Predicate;

/**
 * Makes the backward pass deterministic: the work items add to each tile of dQ and of dbias in the
 * order of their numbers, whichever threads compute them.
 *
 * <p>All items visit their pairs of query tile and query head in the same order. A <i>step</i> is
 * the number of such a pair. An item may add to a tile once every earlier item that shares it has
 * passed that step. Items start in ascending order, so those that it waits for have already
 * started, and there is no deadlock.
 */
final class SumOrder {
  /** The step that an item passes only by finishing. */
  static final long LAST_STEP = Long.MAX_VALUE - 1;

  private static final long FINISHED = LAST_STEP + 1;
  private static final int SPINS = 200;
  private static final long PARK_NANOS = 20_000;

  private final List<ScoreStrip> strips;
  private final int kvHeads;

  /** For each work item, the first step at which it may still add. */
  private final AtomicLongArray nextStep;

  /** For each KV head, how many of its leading strips are known to have finished. */
  private final AtomicIntegerArray finishedBefore;

  private final int[] firstOfSegment;

  SumOrder(List<ScoreStrip> strips, int kvHeads) {
    this.strips = strips;
    this.kvHeads = kvHeads;
    nextStep = new AtomicLongArray(Math.multiplyExact(strips.size(), kvHeads));
    finishedBefore = new AtomicIntegerArray(kvHeads);
    firstOfSegment = new int[strips.size()];
    for (int i = 0; i < firstOfSegment.length; i++) {
      firstOfSegment[i] = strips.get(i).firstInSegment() ? i : firstOfSegment[i - 1];
    }
  }

  /** Consecutive items have different KV heads, so items that run together seldom wait. */
  int items() {
    return nextStep.length();
  }

  ScoreStrip strip(int item) {
    return strips.get(item / kvHeads);
  }

  int kvHead(int item) {
    return item % kvHeads;
  }

  /** Publishes that an item has passed every step before this one. */
  void advance(int item, long step) {
    nextStep.setRelease(item, step);
  }

  void finish(int item) {
    nextStep.set(item, FINISHED);
    int head = kvHead(item);
    int strip = finishedBefore.get(head);
    while (strip < strips.size() && nextStep.get(strip * kvHeads + head) == FINISHED) {
      strip++;
    }
    finishedBefore.accumulateAndGet(head, strip, Math::max);
  }

  /** Waits until this item may add to the dQ tile of this step. */
  void await(int item, long step, Workers.Loop loop) {
    int head = kvHead(item);
    int first = Math.max(firstOfSegment[item / kvHeads], finishedBefore.get(head));
    for (int earlier = first * kvHeads + head; earlier < item; earlier += kvHeads) {
      awaitItem(earlier, step, loop);
    }
  }

  /**
   * Waits until the earlier items whose strips share a sum with this one have passed a step: those
   * of its own KV head, or of all.
   */
  void awaitSharing(
      int item, long step, boolean allHeads, Predicate<ScoreStrip> shares, Workers.Loop loop) {
    int endHead = allHeads ? kvHeads : kvHead(item) + 1;
    for (int head = allHeads ? 0 : kvHead(item); head < endHead; head++) {
      int first = finishedBefore.get(head);
      for (int earlier = first * kvHeads + head; earlier < item; earlier += kvHeads) {
        if (shares.test(strip(earlier))) {
          awaitItem(earlier, step, loop);
        }
      }
    }
  }

  private void awaitItem(int earlier, long step, Workers.Loop loop) {
    for (long tries = 0; nextStep.getAcquire(earlier) <= step; tries++) {
      if (tries < SPINS) {
        Thread.onSpinWait();
      } else {
        loop.checkRunning();
        LockSupport.parkNanos(PARK_NANOS);
      }
    }
  }
}
