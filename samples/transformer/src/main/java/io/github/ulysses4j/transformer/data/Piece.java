package io.github.ulysses4j.transformer.data;

/** The tokens of one read of a file, and the byte offset and line number of the next read. */
@SuppressWarnings("ArrayRecordComponent") // never compared
record Piece(int[] ids, int[] labels, boolean endsDocument, long nextOffset, long nextLine) {}
