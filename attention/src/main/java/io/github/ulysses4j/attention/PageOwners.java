package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.Checks;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.collectives.internal.Agreements;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Comparator;
import java.util.List;
import java.util.function.IntFunction;
import java.util.stream.LongStream;

/** Refuses a caller's pages if two ranks hold the same position, which would count twice. */
final class PageOwners {
  /** Up to this many positions, ranks compare a bit for each: 2 MiB a rank at most. */
  static final long MOST_BITS = 1 << 24;

  private static final String HELD_TWICE =
      "Rank %d holds the key at position %d, and so does an earlier rank, so it would count twice."
          + " Give each page to one rank, and pass the pages' starts to KvPages.of.";

  private record Run(int rank, long start, long end) {}

  private PageOwners() {}

  /**
   * Agrees on the call, and checks the positions from {@code start} to {@code end}. Bits have a
   * size that all ranks know beforehand, so GPUs can compare them without the host.
   */
  static void check(Communicator world, String call, List<Page> pages, long start, long end) {
    long[] edges =
        pages.stream()
            .filter(page -> Math.max(page.start(), start) < Math.min(page.end(), end))
            .flatMapToLong(
                page -> LongStream.of(Math.max(page.start(), start), Math.min(page.end(), end)))
            .toArray();
    if (end - start > MOST_BITS) {
      world.agree(call);
      checkLists(world, edges);
      return;
    }
    var held = new BitSet();
    for (int i = 0; i < edges.length; i += 2) {
      held.set((int) (edges[i] - start), (int) (edges[i + 1] - start));
    }
    long[] bits = Arrays.copyOf(held.toLongArray(), (int) Math.ceilDiv(end - start, Long.SIZE));
    Agreements.RANKS.agreeOnDisjoint(world, call, bits, start, HELD_TWICE);
  }

  private static void checkLists(Communicator world, long[] edges) {
    List<long[]> counts = gather(world, new long[] {edges.length}, _ -> new long[1]);
    List<long[]> all = gather(world, edges, rank -> new long[(int) counts.get(rank)[0]]);
    var runs = new ArrayList<Run>();
    for (int rank = 0; rank < world.size(); rank++) {
      long[] theirs = all.get(rank);
      for (int i = 0; i < theirs.length; i += 2) {
        runs.add(new Run(rank, theirs[i], theirs[i + 1]));
      }
    }
    runs.sort(Comparator.comparingLong(Run::start));
    for (int i = 1; i < runs.size(); i++) {
      Run before = runs.get(i - 1);
      Run run = runs.get(i);
      Checks.require(
          run.start() >= before.end(),
          HELD_TWICE,
          Math.max(run.rank(), before.rank()),
          run.start());
    }
  }

  private static List<long[]> gather(Communicator world, long[] mine, IntFunction<long[]> room) {
    var all = new ArrayList<long[]>();
    var transfers = new Transfers();
    Tensor sent = wrap(mine);
    for (int rank = 0; rank < world.size(); rank++) {
      all.add(room.apply(rank));
      transfers.sendAuxiliary(rank, sent).receive(rank, wrap(all.getLast()));
    }
    world.allToAll(transfers).await();
    return all;
  }

  private static Tensor wrap(long[] values) {
    return Tensor.wrap(MemorySegment.ofArray(values), DType.I64, values.length);
  }
}
