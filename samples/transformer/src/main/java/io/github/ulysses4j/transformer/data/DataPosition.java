package io.github.ulysses4j.transformer.data;

/**
 * Where a {@link RowStream} goes on.
 *
 * @param epoch how often the data has run out
 * @param turn how many of this epoch's files are done, or of its documents if they are shuffled
 * @param offset where the current piece or its JSON line starts in the file, in bytes after any
 *     byte-order mark
 * @param within where the piece starts in that line's text, in UTF-8 bytes
 * @param used how many of the piece's tokens are in earlier rows
 */
public record DataPosition(long epoch, int turn, int file, long offset, long line, long within, int used) {
  DataPosition withUsed(int tokens) {
    return withPiece(within, tokens);
  }

  DataPosition withPiece(long start, int tokens) {
    return new DataPosition(epoch, turn, file, offset, line, start, tokens);
  }
}
