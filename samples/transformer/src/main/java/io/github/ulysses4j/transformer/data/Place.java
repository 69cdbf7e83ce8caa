package io.github.ulysses4j.transformer.data;

/**
 * Where a {@link RowStream} goes on.
 *
 * @param epoch how often the data has run out
 * @param turn how many of this epoch's files are done, or of its documents if they are shuffled
 * @param offset where the current piece starts in its file, in bytes after any byte-order mark
 * @param used how many of that piece's tokens are in earlier rows
 */
public record Place(long epoch, int turn, int file, long offset, long line, int used) {
  Place withUsed(int tokens) {
    return new Place(epoch, turn, file, offset, line, tokens);
  }
}
