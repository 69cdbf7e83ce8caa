package io.github.ulysses4j.collectives.transport.link;

import io.github.ulysses4j.collectives.Link;
import io.github.ulysses4j.collectives.transport.Round;
import io.github.ulysses4j.collectives.transport.Transfer;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.function.Predicate;

/**
 * The host memory in which one round packs the views that a {@link Link} cannot read or write
 * directly. It is one block with a few slots for each direction, however large the views are. Sends
 * and receives have separate slots. Otherwise sends could take every slot on both ranks, and
 * neither rank could receive.
 */
record StagingSlots(Slots sends, Slots receives) {
  /** Small enough to stay in the cache between its packing and its sending. */
  private static final long LONGEST_SLOT_BYTES = 512 << 10;

  private static final int MOST_SLOTS = 4;
  private static final int ALIGNMENT = 64;

  record Slots(long count, long bytes) {
    private static Slots of(int rank, List<Transfer> transfers, Predicate<Tensor> isReachable) {
      long count = 0;
      long bytes = 0;
      for (Transfer transfer : transfers) {
        Tensor view = transfer.view();
        if (transfer.peer() != rank
            && view.elementCount() > 0
            && !(ViewBytes.hasLongRuns(view) && isReachable.test(view))) {
          count += Math.ceilDiv(view.byteSize(), LONGEST_SLOT_BYTES);
          bytes = Math.clamp(view.byteSize(), bytes, LONGEST_SLOT_BYTES);
        }
      }
      return new Slots(Math.min(count, MOST_SLOTS), Math.ceilDiv(bytes, ALIGNMENT) * ALIGNMENT);
    }

    long totalBytes() {
      return count * bytes;
    }

    Deque<MemorySegment> cutFrom(MemorySegment block, long start) {
      Deque<MemorySegment> slots = new ArrayDeque<>();
      for (long slot = 0; slot < count; slot++) {
        slots.add(block.asSlice(start + slot * bytes, bytes));
      }
      return slots;
    }
  }

  static StagingSlots of(int rank, Round round, Predicate<Tensor> isReachable) {
    return new StagingSlots(
        Slots.of(rank, round.sends(), isReachable), Slots.of(rank, round.receives(), isReachable));
  }

  long blockBytes() {
    return sends.totalBytes() + receives.totalBytes();
  }
}
