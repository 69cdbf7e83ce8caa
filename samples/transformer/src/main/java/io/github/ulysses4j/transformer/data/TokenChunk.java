package io.github.ulysses4j.transformer.data;

/**
 * The tokens of one read of a file, and the {@link DataPosition} fields of the next read.
 *
 * @param staysWhole whether this is a labelled sample that fits a row, and so is never split
 */
@SuppressWarnings("ArrayRecordComponent") // never compared
record TokenChunk(
    int[] ids,
    int[] labels,
    boolean staysWhole,
    boolean endsDocument,
    long nextOffset,
    long nextLine,
    long nextTextOffset) {

  /** A chunk that may be split between rows, and is not followed by more of a JSON string. */
  TokenChunk(int[] ids, int[] labels, boolean endsDocument, long nextOffset, long nextLine) {
    this(ids, labels, false, endsDocument, nextOffset, nextLine, 0);
  }
}
