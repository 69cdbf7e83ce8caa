package io.github.ulysses4j.attention.mask;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.shape.Checks;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Everything but the tensors that decides which keys a query sees, for a sequence of known lengths:
 * the causal mask, the window, documents, padding, the key mask and key ranges. It has a {@link
 * RowMask} for each batch row. Immutable; any thread may use it.
 */
public final class SequenceMask {
  /** The most tokens with a key mask or key ranges, whose tables are Java arrays. */
  private static final long MOST_LISTED = (1L << 28) - 1;

  private static @Nullable Source source;

  private final MaskSpec spec;
  private final Band band;
  private final long queries;
  private final long keys;
  private final List<RowMask> rows;
  private final boolean hasHoles;
  private final boolean hasShiftedBands;

  /** How other packages get the mask of some options, which is not in their public API. */
  public interface Source {
    SequenceMask of(AttentionOptions options, long queries, long keys);
  }

  /** The spec must have been checked against these lengths. */
  public SequenceMask(MaskSpec spec, Band band, long queries, long keys) {
    this.spec = spec;
    this.band = band;
    this.queries = queries;
    this.keys = keys;
    rows =
        IntStream.range(0, spec.rows())
            .mapToObj(row -> new RowMask(spec, row, band, queries, keys))
            .toList();
    hasHoles = rows.stream().anyMatch(RowMask::hasHoles);
    hasShiftedBands =
        rows.stream()
            .flatMap(row -> row.segments().stream())
            .anyMatch(segment -> !segment.band().equals(band));
  }

  /** Called once, when {@link AttentionOptions} is initialized. */
  public static void setSource(Source options) {
    source = options;
  }

  /** Returns the mask of checked options. They remember the last one, so asking again is free. */
  public static SequenceMask of(AttentionOptions options, long queries, long keys) {
    return Objects.requireNonNull(source).of(options, queries, keys);
  }

  public static SequenceMask of(AttentionCall call) {
    return of(call.options(), call.queryLength(), call.keyLength());
  }

  static void checkLength(String name, long tokens) {
    Checks.require(
        tokens <= MOST_LISTED,
        "%s has %d tokens, but a key mask and key ranges take fewer than 2^28."
            + " Use documents, padding or a window.",
        name,
        tokens);
  }

  public boolean isFor(Band other, long queryLength, long keyLength) {
    return band.equals(other) && queries == queryLength && keys == keyLength;
  }

  /** Returns the mask of a global batch row. */
  public RowMask row(long batchRow) {
    return rows.get(rows.size() == 1 ? 0 : Math.toIntExact(batchRow));
  }

  /** Returns the masks of all batch rows, or just one if they share it. */
  public List<RowMask> rows() {
    return rows;
  }

  /** Returns whether the band alone says what is visible. Each row then is one segment. */
  public boolean isOnlyBand() {
    return spec.isEmpty();
  }

  /** Returns whether there are key ranges. Without them, a segment's band gives a query's range. */
  public boolean hasRanges() {
    return spec.ranges() != null;
  }

  public boolean hasHoles() {
    return hasHoles;
  }

  /**
   * Returns the narrowest band that holds every key range, once it is shifted as each segment's
   * band is. Without key ranges, that is the band itself.
   */
  public Band narrowestBand() {
    if (!hasRanges()) {
      return band;
    }
    long lowest = rows.stream().mapToLong(row -> row.pieces().lowest()).min().orElse(0);
    long highest = rows.stream().mapToLong(row -> row.pieces().highest()).max().orElse(0);
    return (lowest > highest ? new Band(0, 0, 0) : new Band(lowest, highest, 0))
        .shifted(band.diagonal());
  }

  /** Returns whether the band of any segment differs from that of the whole sequence. */
  public boolean hasShiftedBands() {
    return hasShiftedBands;
  }

  /** Returns this mask without its documents, if that hides nothing more and leaves only a band. */
  SequenceMask withoutPlainDocuments() {
    return spec.hasOnlyDocuments() && !hasShiftedBands
        ? new SequenceMask(MaskSpec.NONE, band, queries, keys)
        : this;
  }
}
