package io.github.ulysses4j.transformer.data;

/**
 * The tokens of one read of a file, and where the next read starts, as a {@link DataPosition} says it.
 *
 * @param staysWhole whether it is a labelled sample that fits a row, and so is never cut
 */
@SuppressWarnings("ArrayRecordComponent") // never compared
record TokenChunk(
    int[] ids,
    int[] labels,
    boolean staysWhole,
    boolean endsDocument,
    long nextOffset,
    long nextLine,
    long nextWithin) {

  /** Tokens that a row may end in, and after which reading goes on at a byte of the file. */
  TokenChunk(int[] ids, int[] labels, boolean endsDocument, long nextOffset, long nextLine) {
    this(ids, labels, false, endsDocument, nextOffset, nextLine, 0);
  }
}
