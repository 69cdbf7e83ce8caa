package io.github.ulysses4j.transformer.data;

/**
 * Where a {@link RowStream} reads next. A checkpoint stores it.
 *
 * @param epoch how many times the data has run out
 * @param orderIndex the files finished in this epoch, or the documents if they are shuffled
 * @param offset the byte at which the current chunk or its JSON line starts, not counting any
 *     byte-order mark
 * @param textOffset where the chunk starts in that line's text, in UTF-8 bytes
 * @param tokensUsed how many of the chunk's tokens went into earlier rows
 */
public record DataPosition(
    long epoch, int orderIndex, int file, long offset, long line, long textOffset, int tokensUsed) {
  /** Returns the start of the next chunk of the same file. */
  DataPosition after(TokenChunk done) {
    return new DataPosition(
        epoch, orderIndex, file, done.nextOffset(), done.nextLine(), done.nextTextOffset(), 0);
  }

  DataPosition withTokensUsed(int tokens) {
    return withChunk(textOffset, tokens);
  }

  DataPosition withChunk(long start, int tokens) {
    return new DataPosition(epoch, orderIndex, file, offset, line, start, tokens);
  }
}
