package io.github.ulysses4j.transformer.tokenizer;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.List;

/** Turns text into token ids, and back. Whoever makes one closes it. */
public interface Tokenizer extends AutoCloseable {

  /** Returns the model's vocabulary size. Every id is below it. */
  int vocabulary();

  /**
   * Returns the ids of a part of a document.
   *
   * @param before the text just before the part, or nothing if the part starts the document
   * @param closes whether the part ends the document, and so gets the end token
   * @param where names the text in error messages
   */
  int[] encode(byte[] before, byte[] text, boolean closes, String where);

  /** As the other {@code encode}, for a part that does not end its document. */
  default int[] encode(String before, String text, String where) {
    return encode(before.getBytes(UTF_8), text.getBytes(UTF_8), false, where);
  }

  /** Encodes the start of a document. It may stop early once it has {@code enough} ids. */
  default int[] encodeStart(String text, long enough, String where) {
    return ChunkedText.encode(text, this, enough, false, where);
  }

  /** Encodes a whole document, with its start and end tokens. */
  default int[] encodeDocument(String text, String where) {
    return ChunkedText.encode(text, this, Long.MAX_VALUE, true, where);
  }

  /** Encodes a whole prompt, with any start token and no end token. */
  default int[] encodePrompt(String text, String where) {
    return encodeStart(text, Long.MAX_VALUE, where);
  }

  /** Returns the text of some ids, without special tokens, and with U+FFFD for broken bytes. */
  String decode(List<Integer> ids);

  @Override
  default void close() {}
}
