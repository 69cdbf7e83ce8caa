package io.github.ulysses4j.attention.mask;

/**
 * Some queries of a batch row, and the only keys that they may see: a packed document, or the real
 * tokens of a padded row. Padding is a segment too, with no tokens on its other side. All positions
 * are global.
 *
 * @param band the causal mask and the window, aligned to this segment's document
 * @param origin the first key of that document, from which rules for key ranges count
 */
public record Segment(
    long queryStart, long queryEnd, long keyStart, long keyEnd, Band band, long origin) {
  public boolean isPadding() {
    return queryStart >= queryEnd || keyStart >= keyEnd;
  }

  /** Returns the keys that the band shows to those of these queries that are in the segment. */
  public Positions keysSeenBy(long start, long end) {
    var queries = new Positions(start, end).within(queryStart, queryEnd);
    return queries.isEmpty()
        ? Positions.NONE
        : new Positions(band.start(queries.start()), band.end(queries.end()))
            .within(keyStart, keyEnd);
  }

  /** Returns the queries to which the band shows any of these keys. */
  public Positions queriesSeeing(long start, long end) {
    var keys = new Positions(start, end).within(keyStart, keyEnd);
    Band reversed = band.reversed();
    return keys.isEmpty()
        ? Positions.NONE
        : new Positions(reversed.start(keys.start()), reversed.end(keys.end()))
            .within(queryStart, queryEnd);
  }

  Segment with(Positions queries, Positions keys) {
    return new Segment(queries.start(), queries.end(), keys.start(), keys.end(), band, origin);
  }
}
