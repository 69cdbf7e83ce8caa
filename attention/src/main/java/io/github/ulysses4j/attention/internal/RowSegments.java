package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.attention.mask.Positions;
import io.github.ulysses4j.attention.mask.RowMask;
import io.github.ulysses4j.attention.mask.Segment;
import io.github.ulysses4j.attention.mask.SequenceMask;
import java.util.ArrayList;
import java.util.List;

/**
 * The mask of a decoding call: one {@link Segment} for each batch row. A segment holds the row's
 * real queries, as indices into q, and the keys that any of them sees, as positions of the pages.
 * Everything outside it is padding or hidden, and is never read.
 *
 * @param band that of a row without padding. A segment's band is this one, shifted along the keys
 * @param segments one for each batch row, or one for all
 */
public record RowSegments(Band band, List<Segment> segments) {
  /** Returns whether one segment for each row says all that a mask hides. */
  public static boolean describe(SequenceMask mask) {
    return !mask.hasRanges()
        && !mask.hasHoles()
        && mask.rows().stream().allMatch(row -> row.realSegments(0, Long.MAX_VALUE).size() <= 1);
  }

  /** Returns the segments of the last queries of a sequence. */
  public static RowSegments ofLast(AttentionOptions options, long queries, long length) {
    List<RowMask> rows = SequenceMask.of(options, queries, length).rows();
    var allQueries = new Positions(0, queries);
    return of(rows, Band.of(options, queries, length), allQueries, new Positions(0, length));
  }

  /**
   * As {@link #ofLast}, for options with no padding. It saves a decoding step from making a mask.
   */
  public static RowSegments ofLastUnpadded(AttentionOptions options, long queries, long length) {
    Band band = Band.of(options, queries, length);
    var all = List.of(new Segment(0, queries, 0, length, band, 0));
    return new RowSegments(
        band, List.of(localPart(all, band, new Positions(0, queries), new Positions(0, length))));
  }

  /** Returns the segments of a call, whose first key has the position 0. */
  public static RowSegments of(AttentionCall call) {
    List<RowMask> rows = SequenceMask.of(call).rows();
    int first = (int) call.firstBatchRow();
    return of(
        rows.size() == 1 ? rows : rows.subList(first, first + (int) call.q().size(0)),
        Band.of(call.options(), call.queryLength(), call.keyLength()),
        new Positions(call.firstQuery(), call.firstQuery() + call.q().size(1)),
        new Positions(call.firstKey(), call.firstKey() + call.k().size(1)));
  }

  private static RowSegments of(List<RowMask> rows, Band band, Positions queries, Positions keys) {
    var segments = new ArrayList<Segment>();
    for (RowMask row : rows) {
      segments.add(
          localPart(row.realSegments(queries.start(), queries.end()), band, queries, keys));
    }
    return new RowSegments(band.shifted(queries.start() - keys.start()), segments);
  }

  /**
   * Cuts a row's real segment, if it has one, down to these tokens, and counts from their start.
   */
  private static Segment localPart(
      List<Segment> real, Band band, Positions queries, Positions keys) {
    long shift = queries.start() - keys.start();
    var padding = new Segment(0, 0, 0, 0, band.shifted(shift), 0);
    Segment whole = real.isEmpty() ? padding : real.getFirst();
    Positions seen =
        whole.keysSeenBy(queries.start(), queries.end()).within(keys.start(), keys.end());
    Positions seeing =
        whole.queriesSeeing(seen.start(), seen.end()).within(queries.start(), queries.end());
    if (seen.isEmpty()) {
      return padding;
    }
    return new Segment(
        seeing.start() - queries.start(),
        seeing.end() - queries.start(),
        seen.start() - keys.start(),
        seen.end() - keys.start(),
        whole.band().shifted(shift),
        whole.origin() - keys.start());
  }

  /** Returns a row's segment. If it has no pairs, all its edges are 0. */
  public Segment row(long batchRow) {
    return segments.get(segments.size() == 1 ? 0 : (int) batchRow);
  }

  /** Returns a row's first key that a query sees, or {@code Long.MAX_VALUE} if there is none. */
  public long firstKey(long batchRow) {
    return row(batchRow).isPadding() ? Long.MAX_VALUE : row(batchRow).keyStart();
  }

  /** Returns the smallest range that holds the keys of all rows. */
  public Positions keys() {
    return segments.stream()
        .map(segment -> new Positions(segment.keyStart(), segment.keyEnd()))
        .reduce(Positions.NONE, Positions::hull);
  }

  /** Returns the mean number of keys in a row's segment. */
  public double meanKeys() {
    return segments.stream().mapToLong(RowSegments::keyCount).average().orElse(0);
  }

  /** Returns the most keys in a row's segment. */
  public long mostKeys() {
    return segments.stream().mapToLong(RowSegments::keyCount).max().orElse(0);
  }

  private static long keyCount(Segment segment) {
    return segment.keyEnd() - segment.keyStart();
  }
}
