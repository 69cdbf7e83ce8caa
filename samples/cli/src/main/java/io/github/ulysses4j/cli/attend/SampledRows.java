package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.TokenLayout;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.function.ToDoubleFunction;

/** The rows that the float64 check compares. Every rank picks the same ones. */
record SampledRows(List<Float64RowReference.Row> queries, List<Float64RowReference.Row> keys) {
  /**
   * The reference may recompute this share of a job's query-key pairs for query rows, and as many
   * for key rows. It is about 50 times slower than the CPU kernel, so the check adds a few percent.
   */
  private static final double SHARE_OF_PAIRS = 1.0 / 4000;

  /**
   * The smallest budget, a few hundredths of a second, so small jobs are checked thoroughly too.
   */
  private static final double MIN_PAIRS = 1 << 16;

  /**
   * The largest budget, a few seconds on one core. Without it, a long GPU job's check takes
   * minutes.
   */
  private static final double MAX_PAIRS = 1 << 24;

  /** The budget for a single key row if none fits the usual one: about a quarter of a second. */
  private static final double ONE_KEY_ROW_PAIRS = 1.1e6;

  /** Chunk ends that are checked whatever they cost: all those of a zigzag layout over 8 ranks. */
  private static final int ALWAYS_CHECKED_EDGES = 32;

  private static final int RANDOM_ROWS = 64;

  /** Picks the ends of the sequence, then the ends of each rank's chunks, then rows at random. */
  static SampledRows pick(
      AttentionJob job,
      long seed,
      TokenLayout layout,
      Float64RowReference reference,
      double pairs) {
    long last = job.queries() - 1;
    Set<Long> positions = new LinkedHashSet<>(List.of(0L, last));
    for (int rank = 0; rank < layout.ranks(); rank++) {
      for (TokenLayout.Chunk chunk : layout.chunks(rank)) {
        if (chunk.length() > 0) {
          positions.add(chunk.start());
          positions.add(chunk.start() + chunk.length() - 1);
        }
      }
    }
    int alwaysChecked = Math.min(positions.size(), ALWAYS_CHECKED_EDGES);
    // Under a causal mask, the keys near the end are the ones that few queries see.
    for (long back = 2; back <= last; back *= 8) {
      positions.add(last - back);
    }
    new SplittableRandom(seed).longs(RANDOM_ROWS, 0, last + 1).forEach(positions::add);

    AttentionShape shape = job.shape();
    double budget = Math.clamp(SHARE_OF_PAIRS * pairs, MIN_PAIRS, MAX_PAIRS);
    return new SampledRows(
        withinBudget(
            budget,
            alwaysChecked,
            rows(positions, shape.batch(), shape.heads()),
            reference::queryCost),
        keyRows(budget, rows(positions, shape.batch(), shape.kvHeads()), reference));
  }

  /** Without a mask, one key row needs all of a head's pairs, so it may exceed the usual budget. */
  private static List<Float64RowReference.Row> keyRows(
      double budget, List<Float64RowReference.Row> candidates, Float64RowReference reference) {
    List<Float64RowReference.Row> rows = withinBudget(budget, 0, candidates, reference::keyCost);
    return rows.isEmpty() && reference.keyCost(candidates.getFirst()) <= ONE_KEY_ROW_PAIRS
        ? candidates.subList(0, 1)
        : rows;
  }

  /** Cycles through the heads, and picks batch rows at random so the two are not correlated. */
  private static List<Float64RowReference.Row> rows(Set<Long> positions, long batch, int heads) {
    var rows = new ArrayList<Float64RowReference.Row>();
    var random = new SplittableRandom(0);
    for (long position : positions) {
      int turn = rows.size();
      long batchRow = turn == 0 ? 0 : turn == 1 ? batch - 1 : random.nextLong(batch);
      rows.add(new Float64RowReference.Row(batchRow, position, Math.floorMod(-turn, heads)));
    }
    return rows;
  }

  private static List<Float64RowReference.Row> withinBudget(
      double budget,
      int alwaysChecked,
      List<Float64RowReference.Row> candidates,
      ToDoubleFunction<Float64RowReference.Row> cost) {
    var taken = new ArrayList<Float64RowReference.Row>();
    double total = 0;
    for (Float64RowReference.Row row : candidates) {
      if (taken.size() < alwaysChecked || total + cost.applyAsDouble(row) <= budget) {
        taken.add(row);
        total += cost.applyAsDouble(row);
      }
    }
    return taken;
  }
}
