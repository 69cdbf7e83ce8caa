package io.github.ulysses4j.attention.mask;

import io.github.ulysses4j.attention.shape.Checks;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.function.ObjIntConsumer;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The masks of some options that live in host arrays, as the caller gave them. Immutable.
 *
 * @param queryPadding null if a query is padding wherever the key at its position is
 */
public record MaskSpec(
    @Nullable Documents documents,
    @Nullable RowPadding queryPadding,
    RowPadding keyPadding,
    @Nullable KeyMask keyMask,
    @Nullable RangeRule ranges) {
  public static final MaskSpec NONE = new MaskSpec(null, null, RowPadding.NONE, null, null);

  public MaskSpec withDocuments(Documents other) {
    return new MaskSpec(other, queryPadding, keyPadding, keyMask, ranges);
  }

  public MaskSpec withPadding(@Nullable RowPadding queries, RowPadding keys) {
    boolean none = keys.equals(RowPadding.NONE) && RowPadding.NONE.equals(queries);
    return new MaskSpec(documents, none ? null : queries, keys, keyMask, ranges);
  }

  public MaskSpec withKeyMask(KeyMask other) {
    return new MaskSpec(documents, queryPadding, keyPadding, other, ranges);
  }

  public MaskSpec withRanges(RangeRule other) {
    return new MaskSpec(documents, queryPadding, keyPadding, keyMask, other);
  }

  public boolean isEmpty() {
    return documents == null && hasOnlyDocuments();
  }

  boolean hasOnlyDocuments() {
    return !hasPadding() && keyMask == null && ranges == null;
  }

  private boolean hasPadding() {
    return queryPadding != null || !keyPadding.equals(RowPadding.NONE);
  }

  /** Returns whether the masks hold for a sequence of any length, as a growing cache needs. */
  public boolean hasOnlyLeadingKeyPadding() {
    return documents == null
        && keyMask == null
        && ranges == null
        && keyPadding.kind() == RowPadding.Kind.LEADING
        && (queryPadding == null || queryPadding.equals(RowPadding.NONE));
  }

  /** Returns a row's real queries. */
  Positions realQueries(long batchRow, long queries, long keys) {
    if (queryPadding != null) {
      return queryPadding.real(batchRow, queries);
    }
    Positions real = keyPadding.real(batchRow, keys);
    long diagonal = keys - queries;
    // A query before the first key, where there are more queries than keys, is not padding.
    return new Positions(
        real.start() == 0 ? 0 : Math.max(0, real.start() - diagonal), real.end() - diagonal);
  }

  /** Returns how many batch rows have masks of their own, or 1 if all share theirs. */
  int rows() {
    var counts = new ArrayList<Integer>();
    forEachRowCount((_, count) -> counts.add(count));
    if (documents != null) {
      counts.add(documents.queries().count());
    }
    return counts.stream().filter(count -> count != 1).min(Integer::compare).orElse(1);
  }

  private void forEachRowCount(ObjIntConsumer<String> action) {
    if (queryPadding != null) {
      action.accept("the queries' padding", queryPadding.sizes().count());
    }
    action.accept("the padding", keyPadding.sizes().count());
    if (keyMask != null) {
      action.accept("the key mask", keyMask.words().count());
    }
    if (ranges != null) {
      action.accept("the key ranges", ranges.rows());
    }
  }

  public void checkFits(BatchRows batch, long queries, long keys) {
    if (documents != null) {
      documents.checkFits(batch.count(), queries, keys);
    }
    if (hasOnlyDocuments()) {
      return;
    }
    forEachRowCount(batch::check);
    if (queryPadding != null) {
      queryPadding.checkFits("queries", queries);
    } else {
      Checks.require(
          queries == keys || keyPadding.kind() == RowPadding.Kind.LEADING,
          "There are %d queries and %d keys, so one set of lengths cannot describe both."
              + " Use withPadding(queries, keys), with Padding.none() for a side that has none.",
          queries,
          keys);
    }
    keyPadding.checkFits("keys", keys);
    if (keyMask != null) {
      keyMask.checkFits(keys);
    }
    if (keyMask != null || ranges != null) {
      SequenceMask.checkLength("The sequence", Math.max(queries, keys));
    }
    if (ranges != null) {
      ranges.checkFits(queries, keys);
    }
  }

  /** Describes each mask that there is. */
  public List<String> descriptions() {
    String padding =
        queryPadding == null
            ? keyPadding.toString()
            : "queries with " + queryPadding + ", keys with " + keyPadding;
    return Stream.<@Nullable Object>of(documents, hasPadding() ? padding : null, keyMask, ranges)
        .filter(Objects::nonNull)
        .map(String::valueOf)
        .toList();
  }
}
