package io.github.ulysses4j.attention.mask;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.shape.Checks;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.function.ToIntFunction;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * One call's part of a {@link SequenceMask}, as the tables of integers that a GPU reads.
 * mask_params.cuh describes them. The call must have queries and keys on the side that is asked
 * for.
 */
public final class MaskTables {
  /** The integers of a segment, and the edges of a piece. */
  private static final int QUAD = 4;

  /** With more tokens, a position plus the band plus a segment's shift might not fit an int. */
  private static final long MOST_SHIFTED = 1L << 28;

  private final AttentionCall call;
  private final SequenceMask mask;
  private final List<RowMask> rows;

  /**
   * The entries of all batch rows.
   *
   * @param width the entries of a batch row
   * @param stride the width, or 0 if the batch rows share their entries
   */
  @SuppressWarnings("ArrayRecordComponent") // it is only passed on
  public record Table(int[] words, int width, int stride) {}

  /** The key ranges. Both tables have an entry for each piece. */
  public record Ranges(Table starts, Table edges) {}

  public MaskTables(AttentionCall call) {
    this.call = call;
    mask = SequenceMask.of(call);
    rows =
        mask.rows().size() == 1
            ? mask.rows()
            : LongStream.range(0, call.q().size(0))
                .mapToObj(row -> mask.row(call.firstBatchRow() + row))
                .toList();
  }

  /** Returns the most integers that all the tables of a call on this mask have together. */
  public static long mostWords(SequenceMask mask, long queries, long keys) {
    long ofRow = wordsOfSegments(mostSegments(mask, mask.rows()));
    if (mask.hasRanges()) {
      ofRow += (QUAD + 1L) * (most(mask.rows(), row -> row.pieces().count()) + 1);
    }
    if (mask.hasHoles()) {
      ofRow += (long) wordsOfBits(queries) + wordsOfBits(keys);
    }
    return mask.isOnlyBand() ? 0 : ofRow * mask.rows().size();
  }

  /** Returns the most words that so many segments of one batch row take. */
  public static long wordsOfSegments(int segments) {
    return 2L * QUAD * (segments + 1);
  }

  private static int most(List<RowMask> rows, ToIntFunction<RowMask> count) {
    return rows.stream().mapToInt(count).max().orElse(0);
  }

  private static int mostSegments(SequenceMask mask, List<RowMask> rows) {
    return mask.isOnlyBand() ? 0 : most(rows, row -> row.segments().size());
  }

  /** Returns the most segments that a whole batch row has, or 0 if the band is the only mask. */
  public int mostSegments() {
    return mostSegments(mask, rows);
  }

  /** Returns the most queries that a segment has. */
  public long longestSegment() {
    return rows.stream()
        .flatMap(row -> row.segments().stream())
        .mapToLong(segment -> segment.isPadding() ? 0 : segment.queryEnd() - segment.queryStart())
        .max()
        .orElse(0);
  }

  public boolean rowsShareMasks() {
    return rows.size() <= 1;
  }

  private Positions tokens(boolean keys) {
    return keys
        ? new Positions(call.firstKey(), call.firstKey() + call.k().size(1))
        : new Positions(call.firstQuery(), call.firstQuery() + call.q().size(1));
  }

  private Table table(int width, int wordsEach) {
    int[] words = new int[Math.multiplyExact(rows.size(), Math.multiplyExact(width, wordsEach))];
    return new Table(words, width, rowsShareMasks() ? 0 : width);
  }

  /**
   * Returns the segments that hold the call's keys if {@code byKeys}, or else its queries. Empty
   * ones end each row. Returns null if the band is the only mask.
   */
  public @Nullable Table segments(boolean byKeys) {
    Positions own = tokens(byKeys);
    if (mask.isOnlyBand() || own.isEmpty() || rows.isEmpty()) {
      return null;
    }
    Checks.require(
        !mask.hasShiftedBands() || Math.max(call.queryLength(), call.keyLength()) <= MOST_SHIFTED,
        "There are %d queries and %d keys, but a GPU takes at most 2^28 of each if their documents"
            + " or their padding differ. Split the batch.",
        call.queryLength(),
        call.keyLength());
    Positions other = tokens(!byKeys);
    List<List<Segment>> all = rows.stream().map(row -> holding(row, own, byKeys)).toList();
    Table table = table(all.stream().mapToInt(List::size).max().orElseThrow() + 1, QUAD);
    long diagonal = call.keyLength() - call.queryLength();
    for (int at = 0; at < table.words.length; at += QUAD) {
      List<Segment> row = all.get(at / QUAD / table.width);
      int index = at / QUAD % table.width;
      if (index >= row.size()) {
        table.words[at] = local(own.end(), own);
        continue;
      }
      Segment segment = row.get(index);
      table.words[at] = local(side(segment, byKeys).start(), own);
      table.words[at + 1] = local(side(segment, !byKeys).start(), other);
      table.words[at + 2] = local(side(segment, !byKeys).end(), other);
      table.words[at + 3] = (int) (segment.band().diagonal() - diagonal);
    }
    return table;
  }

  private static List<Segment> holding(RowMask row, Positions tokens, boolean keys) {
    return row.segments().stream()
        .filter(segment -> !side(segment, keys).within(tokens.start(), tokens.end()).isEmpty())
        .toList();
  }

  private static Positions side(Segment segment, boolean keys) {
    return keys
        ? new Positions(segment.keyStart(), segment.keyEnd())
        : new Positions(segment.queryStart(), segment.queryEnd());
  }

  private static int local(long position, Positions tokens) {
    return (int) (Math.clamp(position, tokens.start(), tokens.end()) - tokens.start());
  }

  /** Returns the key ranges, or null without them. */
  public @Nullable Ranges ranges() {
    if (!mask.hasRanges()) {
      return null;
    }
    int width = mostPieces() + 1;
    var ranges = new Ranges(table(width, 1), table(width, QUAD));
    for (int row = 0; row < rows.size(); row++) {
      rows.get(row)
          .pieces()
          .copy(tokens(false), ranges.starts.words, ranges.edges.words, row, width);
    }
    return ranges;
  }

  private int mostPieces() {
    return mask.hasRanges() ? most(rows, row -> row.pieces().countOf(tokens(false))) : 0;
  }

  /** Returns whether any of the call's keys is a hole, or else any of its queries. */
  public boolean hasHoles(boolean keys) {
    Positions own = tokens(keys);
    return rows.stream()
        .anyMatch(
            row ->
                (keys ? row.nextKeyHole(own.start()) : row.nextQueryHole(own.start())) < own.end());
  }

  /** Returns a bit for each key or query, which is clear for a hole. Returns null without holes. */
  public @Nullable Table realTokens(boolean keys) {
    if (!hasHoles(keys)) {
      return null;
    }
    Positions own = tokens(keys);
    Table table = table(wordsOfBits(own.end() - own.start()), 1);
    Arrays.fill(table.words, -1);
    for (int row = 0; row < rows.size(); row++) {
      long[] holes = holes(rows.get(row), keys).toLongArray();
      for (int i = 0; i < 2 * holes.length; i++) {
        table.words[row * table.width + i] = ~(int) (holes[i / 2] >>> (i % 2 * Integer.SIZE));
      }
    }
    return table;
  }

  /** Returns the words of a row of bits, which ends with a spare word. */
  public static int wordsOfBits(long bits) {
    return Math.toIntExact(Math.ceilDiv(bits, Integer.SIZE) + 1);
  }

  private BitSet holes(RowMask row, boolean keys) {
    Positions own = tokens(keys);
    return keys ? row.keyHoles(own.start(), own.end()) : row.queryHoles(own.start(), own.end());
  }

  /**
   * Returns the most runs into which key ranges and holes can cut the tiles of any strip, where all
   * the tiles of a run are hidden, partly visible or whole.
   */
  public long mostRuns() {
    // Each of a piece's ranges overlaps one run of tiles, and covers one. Each of those has two
    // ends, and so has the tile in which the piece starts. A stretch of holes counts as one range,
    // and a strip's first and last tiles may be short.
    return 10L * mostPieces() + 4L * most(rows, row -> stretches(holes(row, true))) + 3;
  }

  private static int stretches(BitSet bits) {
    int count = 0;
    for (int at = bits.nextSetBit(0); at >= 0; at = bits.nextSetBit(bits.nextClearBit(at))) {
      count++;
    }
    return count;
  }
}
