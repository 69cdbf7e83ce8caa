package io.github.ulysses4j.transformer.data;

/** One sequence of packed documents. Its arrays are never changed. */
public final class PackedRow {
  /** The label, and the target, that adds nothing to the loss. */
  public static final int IGNORED = -100;

  private final int[] ids;
  private final int[] targets;
  private final int[] positions;
  private final long[] boundaries;

  /**
   * Shifts the labels, so that a token's target is the next label of its own document.
   *
   * @param boundaries where documents start and end, rising from 0 to the number of tokens
   */
  public PackedRow(int[] ids, int[] labels, long... boundaries) {
    this.ids = ids;
    this.boundaries = boundaries;
    targets = new int[ids.length];
    positions = new int[ids.length];
    for (int document = 0; document + 1 < boundaries.length; document++) {
      int start = (int) boundaries[document];
      int end = (int) boundaries[document + 1];
      for (int token = start; token < end; token++) {
        targets[token] = token + 1 < end ? labels[token + 1] : IGNORED;
        positions[token] = token - start;
      }
    }
  }

  /** Returns the tokens. */
  public int[] ids() {
    return ids;
  }

  /** Returns what each token should predict, or {@link #IGNORED}. */
  public int[] targets() {
    return targets;
  }

  /** Returns each token's place in its document. */
  public int[] positions() {
    return positions;
  }

  /** Returns whether there is more than one document. */
  public boolean isPacked() {
    return boundaries.length > 2;
  }

  /** Returns where documents start and end. */
  public long[] boundaries() {
    return boundaries;
  }
}
