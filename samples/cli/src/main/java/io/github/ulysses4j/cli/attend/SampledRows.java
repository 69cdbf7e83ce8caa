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
   * The share of a job's pairs that each kind of row may visit again. A pair takes the reference
   * some fifty times as long as the CPU's kernel, so the check adds a few percent.
   */
  private static final double SHARE_OF_PAIRS = 1.0 / 4000;

  /** Pairs that take a few hundredths of a second, so that small jobs get a thorough check too. */
  private static final double MIN_PAIRS = 1 << 16;

  /** Seconds of one core. A GPU is so much faster that a share of a long job would take minutes. */
  private static final double MAX_PAIRS = 1 << 24;

  /** About a quarter of a second. */
  private static final double ONE_KEY_ROW_PAIRS = 1.1e6;

  /** Edges that are checked whatever they cost: all of a zigzag over eight ranks. */
  private static final int ALWAYS_CHECKED_EDGES = 32;

  private static final int RANDOM_ROWS = 64;

  /** Picks the ends of the sequence, then the ends of each rank's chunks, then rows at random. */
  static SampledRows pick(AttentionJob job, long seed, TokenLayout layout, Float64RowReference reference, double pairs) {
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
            budget, alwaysChecked, rows(positions, shape.batch(), shape.heads()), reference::queryCost),
        keyRows(budget, rows(positions, shape.batch(), shape.kvHeads()), reference));
  }

  /** Without a mask one key row costs all of a head's pairs, so it may need a budget of its own. */
  private static List<Float64RowReference.Row> keyRows(
      double budget, List<Float64RowReference.Row> candidates, Float64RowReference reference) {
    List<Float64RowReference.Row> rows = withinBudget(budget, 0, candidates, reference::keyCost);
    return rows.isEmpty() && reference.keyCost(candidates.getFirst()) <= ONE_KEY_ROW_PAIRS
        ? candidates.subList(0, 1)
        : rows;
  }

  /** Takes the heads in turn, and the batch rows so that they do not keep step with the heads. */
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
