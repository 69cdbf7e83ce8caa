package io.github.ulysses4j.attention.mask;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.function.ToLongFunction;
import org.jspecify.annotations.Nullable;

/**
 * One batch row of a {@link SequenceMask}. A query sees a key if the key is in one of its {@link
 * #ranges}, and is not a hole. Positions are global. Immutable; any thread may use it.
 *
 * <p>Padding may hold NaN, so no product may read it. Nearly all padding lies in segments of its
 * own. A <i>hole</i> is a token of padding between real tokens of one segment: a key that the key
 * mask hides or that a table of ranges shows to no query, or a query that then sees no key. A
 * kernel must read a hole's rows, and a query hole's dO and delta, as zeros.
 */
public final class RowMask {
  private final long batchRow;
  private final @Nullable RangeRule rule;
  private final List<Segment> real = new ArrayList<>();
  private final List<Segment> segments;
  private final BitSet queryHoles = new BitSet();
  private final BitSet keyHoles = new BitSet();
  private final @Nullable SeenKeys summary;
  private volatile @Nullable RangePieces pieces;

  RowMask(MaskSpec spec, long batchRow, Band band, long queries, long keys) {
    this.batchRow = batchRow;
    rule = spec.ranges();
    if (spec.isEmpty()) {
      segments = List.of(new Segment(0, queries, 0, keys, band, 0));
      segments.stream().filter(whole -> !whole.isPadding()).forEach(real::add);
    } else {
      findRealSegments(spec, band, queries, keys);
      segments = withPadding(band, queries, keys);
    }
    summary = rule == null ? null : new SeenKeys(this, queries);
  }

  private void findRealSegments(MaskSpec spec, Band band, long queries, long keys) {
    Documents documents = spec.documents();
    long[] queryEdges =
        documents == null ? new long[] {0, queries} : documents.queries().row(batchRow);
    long[] keyEdges = documents == null ? new long[] {0, keys} : documents.keys().row(batchRow);
    Positions realQueries = spec.realQueries(batchRow, queries, keys);
    Positions realKeys = spec.keyPadding().real(batchRow, keys);
    BitSet shown = spec.keyMask() == null ? null : spec.keyMask().realKeys(batchRow);
    for (int i = 0; i + 1 < queryEdges.length; i++) {
      Positions q = realQueries.within(queryEdges[i], queryEdges[i + 1]);
      Positions k = realKeys.within(keyEdges[i], keyEdges[i + 1]);
      Band aligned = band.shifted(k.end() - q.end() - band.diagonal());
      Segment segment =
          trimmedToBand(new Segment(q.start(), q.end(), k.start(), k.end(), aligned, k.start()));
      if (!segment.isPadding() && (shown != null || rule instanceof RangeTable)) {
        segment = trimmedToRealTokens(segment, shown);
      }
      if (!segment.isPadding()) {
        real.add(segment);
      }
    }
  }

  private static Segment trimmedToBand(Segment segment) {
    Positions keys = segment.keysSeenBy(segment.queryStart(), segment.queryEnd());
    return segment.with(segment.queriesSeeing(keys.start(), keys.end()), keys);
  }

  /** Cuts the padding off both ends of a segment, and notes the rest of it as holes. */
  private Segment trimmedToRealTokens(Segment segment, @Nullable BitSet shown) {
    int firstQuery = (int) segment.queryStart();
    int firstKey = (int) segment.keyStart();
    int keyCount = (int) segment.keyEnd() - firstKey;
    // Both sets count from the start of the segment.
    BitSet keys = rule instanceof RangeTable ? keysInRanges(segment) : allOf(keyCount);
    if (shown != null) {
      keys.and(shown.get(firstKey, firstKey + keyCount));
    }
    var realKeys = new BitCounts(keys, keyCount);
    var queries = new BitSet();
    long[] ranges = new long[4];
    for (int query = firstQuery; query < segment.queryEnd(); query++) {
      ranges(segment, query, ranges);
      if (realKeys.hasAny(ranges[0] - firstKey, ranges[1] - firstKey)
          || realKeys.hasAny(ranges[2] - firstKey, ranges[3] - firstKey)) {
        queries.set(query - firstQuery);
      }
    }
    return queries.isEmpty()
        ? segment.with(Positions.NONE, Positions.NONE)
        : segment.with(
            noteHoles(queries, firstQuery, queryHoles), noteHoles(keys, firstKey, keyHoles));
  }

  private static BitSet allOf(int count) {
    var all = new BitSet(count);
    all.set(0, count);
    return all;
  }

  private BitSet keysInRanges(Segment segment) {
    long first = segment.keyStart();
    // For each key, the furthest end of the ranges that start there.
    int[] reach = new int[(int) (segment.keyEnd() - first)];
    long[] ranges = new long[4];
    for (long query = segment.queryStart(); query < segment.queryEnd(); query++) {
      ranges(segment, query, ranges);
      for (int i = 0; i < 4 && ranges[i] < ranges[i + 1]; i += 2) {
        int start = (int) (ranges[i] - first);
        reach[start] = Math.max(reach[start], (int) (ranges[i + 1] - first));
      }
    }
    var keys = new BitSet(reach.length);
    for (int key = 0, end = 0; key < reach.length; key++) {
      if (reach[key] > end) {
        keys.set(Math.max(key, end), reach[key]);
        end = reach[key];
      }
    }
    return keys;
  }

  /** Returns the positions from the first real token to the last. */
  private static Positions noteHoles(BitSet realTokens, int offset, BitSet holes) {
    int first = realTokens.nextSetBit(0);
    for (int at = realTokens.nextClearBit(first); at < realTokens.length(); ) {
      int end = realTokens.nextSetBit(at);
      holes.set(offset + at, offset + end);
      at = realTokens.nextClearBit(end);
    }
    return new Positions((long) offset + first, (long) offset + realTokens.length());
  }

  private List<Segment> withPadding(Band band, long queries, long keys) {
    var all = new ArrayList<Segment>();
    long query = 0;
    long key = 0;
    for (int i = 0; i <= real.size(); i++) {
      Segment next = i < real.size() ? real.get(i) : new Segment(queries, 0, keys, 0, band, 0);
      if (query < next.queryStart()) {
        all.add(new Segment(query, next.queryStart(), key, key, band, key));
      }
      if (key < next.keyStart()) {
        all.add(new Segment(next.queryStart(), next.queryStart(), key, next.keyStart(), band, key));
      }
      if (i < real.size()) {
        all.add(next);
      }
      query = next.queryEnd();
      key = next.keyEnd();
    }
    return List.copyOf(all);
  }

  /** Returns the segments in order. Each starts where the last ended, on both sides. */
  public List<Segment> segments() {
    return segments;
  }

  /** Returns the segments that are not padding, and hold any of these queries. */
  public List<Segment> realSegments(long queryStart, long queryEnd) {
    int from = countUpTo(real, Segment::queryEnd, queryStart);
    int to = queryStart < queryEnd ? countUpTo(real, Segment::queryStart, queryEnd - 1) : from;
    return real.subList(from, to);
  }

  /** Returns the segment that holds a query. */
  public Segment segmentOf(long query) {
    return segments.get(countUpTo(segments, Segment::queryEnd, query));
  }

  /** Returns how many of the segments have this edge at or before a position. */
  private static int countUpTo(List<Segment> list, ToLongFunction<Segment> edge, long position) {
    int low = 0;
    for (int high = list.size(); low < high; ) {
      int middle = (low + high) >>> 1;
      if (edge.applyAsLong(list.get(middle)) <= position) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  /**
   * Writes the keys that a query of this segment sees, as {@code first, end, first, end}. They are
   * within the segment and its band. The ranges rise and do not touch. One that is empty is {@code
   * 0, 0}, and comes last.
   */
  public void ranges(Segment segment, long query, long[] into) {
    long low = Math.max(segment.keyStart(), segment.band().start(query));
    long high = Math.min(segment.keyEnd(), segment.band().end(query + 1));
    Arrays.fill(into, 0, 4, 0);
    if (low >= high) {
      return;
    }
    if (rule == null) {
      into[0] = low;
      into[1] = high;
      return;
    }
    rule.write(batchRow, segment, query, into);
    int lower = into[2] < into[0] ? 2 : 0;
    long first = Math.max(low, into[lower]);
    long end = Math.min(high, into[lower + 1]);
    long secondFirst = Math.max(low, into[2 - lower]);
    long secondEnd = Math.min(high, into[3 - lower]);
    if (first >= end) {
      set(into, secondFirst, secondEnd, 0, 0);
    } else if (secondFirst <= end) {
      set(into, first, Math.max(end, secondEnd), 0, 0);
    } else {
      set(into, first, end, secondFirst, secondEnd);
    }
  }

  private static void set(long[] into, long first, long end, long secondFirst, long secondEnd) {
    into[0] = first < end ? first : 0;
    into[1] = first < end ? end : 0;
    into[2] = secondFirst < secondEnd ? secondFirst : 0;
    into[3] = secondFirst < secondEnd ? secondEnd : 0;
  }

  /** Only a GPU needs the pieces, so the first request finds them. */
  RangePieces pieces() {
    RangePieces found = pieces;
    if (found == null) {
      found = new RangePieces(this);
      pieces = found;
    }
    return found;
  }

  public boolean isVisible(long query, long key) {
    long[] ranges = new long[4];
    ranges(segmentOf(query), query, ranges);
    return ((key >= ranges[0] && key < ranges[1]) || (key >= ranges[2] && key < ranges[3]))
        && nextKeyHole(key) != key;
  }

  public boolean hasHoles() {
    return !keyHoles.isEmpty() || !queryHoles.isEmpty();
  }

  /** Returns the first key from this one on that is a hole, or {@code Long.MAX_VALUE}. */
  public long nextKeyHole(long key) {
    return next(keyHoles, key);
  }

  /** As {@link #nextKeyHole}, for the queries. */
  public long nextQueryHole(long query) {
    return next(queryHoles, query);
  }

  private static long next(BitSet holes, long from) {
    int hole = from < holes.length() ? holes.nextSetBit((int) from) : -1;
    return hole < 0 ? Long.MAX_VALUE : hole;
  }

  /** Returns a new set with the holes among these keys. Bit 0 is key {@code start}. */
  public BitSet keyHoles(long start, long end) {
    return part(keyHoles, start, end);
  }

  /** As {@link #keyHoles}, for the queries. */
  public BitSet queryHoles(long start, long end) {
    return part(queryHoles, start, end);
  }

  private static BitSet part(BitSet holes, long start, long end) {
    return holes.get((int) Math.min(start, holes.length()), (int) Math.min(end, holes.length()));
  }

  /**
   * Adds ranges that hold every key that these queries see. They may hold more, and overlap. More
   * queries never give fewer keys.
   */
  public void addKeysSeenBy(long queryStart, long queryEnd, List<Positions> seen) {
    if (summary != null) {
      summary.addKeysSeenBy(queryStart, queryEnd, seen);
      return;
    }
    List<Segment> own = realSegments(queryStart, queryEnd);
    if (!own.isEmpty()) {
      Positions first = own.getFirst().keysSeenBy(queryStart, queryEnd);
      seen.add(first.hull(own.getLast().keysSeenBy(queryStart, queryEnd)));
    }
  }

  /** Returns a range that holds each of these queries that sees any of these keys. */
  public Positions queriesSeeing(long keyStart, long keyEnd, long queryStart, long queryEnd) {
    int from = countUpTo(real, Segment::keyEnd, keyStart);
    int to = countUpTo(real, Segment::keyStart, keyEnd - 1);
    if (keyStart >= keyEnd || from >= to) {
      return Positions.NONE;
    }
    Positions queries =
        real.get(from)
            .queriesSeeing(keyStart, keyEnd)
            .hull(real.get(to - 1).queriesSeeing(keyStart, keyEnd))
            .within(queryStart, queryEnd);
    return summary == null ? queries : summary.trim(queries, keyStart, keyEnd);
  }
}
