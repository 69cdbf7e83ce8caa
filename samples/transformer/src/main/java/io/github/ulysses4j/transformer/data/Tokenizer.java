package io.github.ulysses4j.transformer.data;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.github.ulysses4j.transformer.tokenizer.ByteTokenizer;
import io.github.ulysses4j.transformer.tokenizer.HfTokenizer;
import io.github.ulysses4j.transformer.tokenizer.MissingTokenizer;
import io.github.ulysses4j.transformer.tokenizer.TokenizerFiles;
import java.nio.file.Path;
import java.util.List;

/** Turns text into ids, and back. Whoever makes one closes it. */
public sealed interface Tokenizer extends AutoCloseable
    permits ByteTokenizer, HfTokenizer, MissingTokenizer {
  /** Returns the tokenizer whose ids are the text's bytes, and which adds none. */
  static Tokenizer ofBytes(int vocabulary) {
    return new ByteTokenizer(vocabulary);
  }

  /**
   * Returns the tokenizer of a folder's files, which are loaded on its first use. It adds no start
   * or end token that a text has already.
   *
   * @param endIds the tokens that end a text; a document is given the first
   */
  static Tokenizer of(TokenizerFiles files, int vocabulary, List<Integer> endIds) {
    return new HfTokenizer(files, vocabulary, endIds, false);
  }

  /**
   * Returns the tokenizer of {@code tokenizer.json} alone. Every document gets that file's start
   * and end tokens, or the first of {@code endIds} if the file has no end token.
   */
  static Tokenizer verbatim(TokenizerFiles files, int vocabulary, List<Integer> endIds) {
    return new HfTokenizer(files, vocabulary, endIds, true);
  }

  /** Returns a tokenizer that refuses all text, for a folder that lacks the model's own. */
  static Tokenizer missingFrom(Path folder, int vocabulary) {
    return new MissingTokenizer(folder, vocabulary);
  }

  /** Returns the size of the model's vocabulary, which every id is below. */
  int vocabulary();

  /**
   * Returns the ids of a part of a document.
   *
   * @param before the text just before it, which is empty if it opens the document
   * @param closes whether it ends the document
   * @param where names the text in a refusal
   */
  int[] encode(byte[] before, byte[] text, boolean closes, String where);

  /** As the other {@code encode}, for a part that does not end its document. */
  default int[] encode(String before, String text, String where) {
    return encode(before.getBytes(UTF_8), text.getBytes(UTF_8), false, where);
  }

  /**
   * Returns the ids of a text that opens a document and does not end it, or at least the first
   * {@code enough}.
   */
  default int[] encodeStart(String text, long enough, String where) {
    return TextFile.encode(text, this, enough, false, where);
  }

  /** Returns the ids of a whole document, with any that close it. */
  default int[] encodeDocument(String text, String where) {
    return TextFile.encode(text, this, Long.MAX_VALUE, true, where);
  }

  /** As {@link #encodeStart}, for all of the text. */
  default int[] encodePrompt(String text, String where) {
    return encodeStart(text, Long.MAX_VALUE, where);
  }

  /** Returns the text of some ids, without special tokens, and with U+FFFD for broken bytes. */
  String decode(List<Integer> ids);

  @Override
  void close();
}
