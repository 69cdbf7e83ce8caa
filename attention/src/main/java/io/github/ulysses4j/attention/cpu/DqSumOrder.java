package io.github.ulysses4j.attention.cpu;

import io.github.ulysses4j.memory.Workers;
import java.util.List;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;

/**
 * Makes the backward pass deterministic: each tile of dQ takes its shares in the order of the key
 * strips, whichever threads compute them.
 *
 * <p>All strips of a KV head walk its query tiles in one order, and number them alike as
 * <i>steps</i>. A strip adds its share once every earlier strip of its document is past that step.
 * Items start in ascending order, so the strips that it waits for are always running.
 */
final class DqSumOrder {
  private static final long FINISHED = Long.MAX_VALUE;
  private static final int SPINS = 200;
  private static final long NAP_NANOS = 20_000;

  private final List<ScoreStrip> strips;
  private final int kvHeads;

  /** For each item, the first step to which it may still add. */
  private final AtomicLongArray reached;

  /** For each KV head, a strip before which all have finished. */
  private final AtomicIntegerArray finishedBefore;

  private final int[] firstOfDocument;

  DqSumOrder(List<ScoreStrip> strips, int kvHeads) {
    this.strips = strips;
    this.kvHeads = kvHeads;
    reached = new AtomicLongArray(Math.multiplyExact(strips.size(), kvHeads));
    finishedBefore = new AtomicIntegerArray(kvHeads);
    firstOfDocument = new int[strips.size()];
    for (int i = 0; i < firstOfDocument.length; i++) {
      firstOfDocument[i] = strips.get(i).opensDocument() ? i : firstOfDocument[i - 1];
    }
  }

  /** Heads vary fastest, so items that run together seldom wait for each other. */
  int items() {
    return reached.length();
  }

  ScoreStrip strip(int item) {
    return strips.get(item / kvHeads);
  }

  int kvHead(int item) {
    return item % kvHeads;
  }

  /** Says that an item will add to no step before this one. */
  void advance(int item, long step) {
    reached.setRelease(item, step);
  }

  void finish(int item) {
    reached.set(item, FINISHED);
    int head = kvHead(item);
    int strip = finishedBefore.get(head);
    while (strip < strips.size() && reached.get(strip * kvHeads + head) == FINISHED) {
      strip++;
    }
    finishedBefore.accumulateAndGet(head, strip, Math::max);
  }

  /** Returns once this item may add to the tile of this step. */
  void await(int item, long step, Workers.Loop loop) {
    int head = kvHead(item);
    int first = Math.max(firstOfDocument[item / kvHeads], finishedBefore.get(head));
    for (int earlier = first * kvHeads + head; earlier < item; earlier += kvHeads) {
      for (long tries = 0; reached.getAcquire(earlier) <= step; tries++) {
        if (tries < SPINS) {
          Thread.onSpinWait();
        } else {
          loop.checkRunning();
          LockSupport.parkNanos(NAP_NANOS);
        }
      }
    }
  }
}
