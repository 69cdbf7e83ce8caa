package io.github.ulysses4j.attention.cache;

import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.internal.InternalCalls;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Comparator;
import java.util.List;
import java.util.stream.LongStream;

/** Refuses a caller's pages if two ranks hold the same position, which would count twice. */
public final class PageOwners {
  /** Up to this many positions, ranks compare a bit for each: 2 MiB a rank at most. */
  static final long MOST_BITS = 1 << 24;

  private static final String HELD_TWICE =
      "Rank %d holds the key at position %d, and so does an earlier rank, so it would count twice."
          + " Give each page to one rank, and pass the pages' starts to KvPages.of.";

  private record HeldRange(int rank, long start, long end) {}

  private PageOwners() {}

  /**
   * Agrees on the call, and checks the positions from {@code start} to {@code end}. The ranks
   * compare bit sets, whose size all know in advance, so GPUs can compare them without waiting for
   * the host. Beyond {@link #MOST_BITS} positions they compare lists of ranges on the host.
   */
  public static void check(
      Communicator world, String call, List<Page> pages, long start, long end) {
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
    InternalCalls.agreeOnDisjoint(world, call, bits, start, HELD_TWICE);
  }

  private static void checkLists(Communicator world, long[] edges) {
    long[][] all = world.allGatherLongs(edges);
    var ranges = new ArrayList<HeldRange>();
    for (int rank = 0; rank < world.size(); rank++) {
      long[] theirs = all[rank];
      for (int i = 0; i < theirs.length; i += 2) {
        ranges.add(new HeldRange(rank, theirs[i], theirs[i + 1]));
      }
    }
    ranges.sort(Comparator.comparingLong(HeldRange::start));
    for (int i = 1; i < ranges.size(); i++) {
      HeldRange before = ranges.get(i - 1);
      HeldRange range = ranges.get(i);
      Checks.require(
          range.start() >= before.end(),
          HELD_TWICE,
          Math.max(range.rank(), before.rank()),
          range.start());
    }
  }
}
