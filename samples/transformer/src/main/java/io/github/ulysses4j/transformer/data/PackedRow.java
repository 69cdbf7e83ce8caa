package io.github.ulysses4j.transformer.data;

/**
 * One training sequence of packed documents. The arrays are never changed.
 *
 * @param targets the id that each token should predict, or {@link #IGNORED}
 * @param positions each token's position within its document
 * @param boundaries where documents start and end, from 0 to the length: varlen's cu_seqlens
 */
@SuppressWarnings("ArrayRecordComponent") // never compared
public record PackedRow(int[] ids, int[] targets, int[] positions, long[] boundaries) {
  /** A label or target that adds nothing to the loss. */
  public static final int IGNORED = -100;

  /** Shifts the labels, so that a token's target is the next label of its own document. */
  public static PackedRow of(int[] ids, int[] labels, long... boundaries) {
    int[] targets = new int[ids.length];
    int[] positions = new int[ids.length];
    for (int document = 0; document + 1 < boundaries.length; document++) {
      int start = (int) boundaries[document];
      int end = (int) boundaries[document + 1];
      for (int token = start; token < end; token++) {
        targets[token] = token + 1 < end ? labels[token + 1] : IGNORED;
        positions[token] = token - start;
      }
    }
    return new PackedRow(ids, targets, positions, boundaries);
  }

  public boolean hasSeveralDocuments() {
    return boundaries.length > 2;
  }
}
