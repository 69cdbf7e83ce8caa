package io.github.ulysses4j.attention.cpu;

import io.github.ulysses4j.memory.Workers;
import java.util.List;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;

/**
 * Makes the backward pass deterministic: the key strips add to each tile of dQ in the order of
 * their keys, whichever threads compute them.
 *
 * <p>All strips of a KV head visit its pairs of query tile and query head in the same order. A
 * <i>step</i> is the number of such a pair. A strip may add to dQ once every earlier strip of its
 * document has passed that step. Work items start in ascending order, so the strips that it waits
 * for have already started, and there is no deadlock.
 */
final class DqSumOrder {
  private static final long FINISHED = Long.MAX_VALUE;
  private static final int SPINS = 200;
  private static final long PARK_NANOS = 20_000;

  private final List<ScoreStrip> strips;
  private final int kvHeads;

  /** For each work item, the first step at which it may still add to dQ. */
  private final AtomicLongArray nextStep;

  /** For each KV head, how many of its leading strips are known to have finished. */
  private final AtomicIntegerArray finishedBefore;

  private final int[] firstOfDocument;

  DqSumOrder(List<ScoreStrip> strips, int kvHeads) {
    this.strips = strips;
    this.kvHeads = kvHeads;
    nextStep = new AtomicLongArray(Math.multiplyExact(strips.size(), kvHeads));
    finishedBefore = new AtomicIntegerArray(kvHeads);
    firstOfDocument = new int[strips.size()];
    for (int i = 0; i < firstOfDocument.length; i++) {
      firstOfDocument[i] = strips.get(i).firstInDocument() ? i : firstOfDocument[i - 1];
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
    int first = Math.max(firstOfDocument[item / kvHeads], finishedBefore.get(head));
    for (int earlier = first * kvHeads + head; earlier < item; earlier += kvHeads) {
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
}
