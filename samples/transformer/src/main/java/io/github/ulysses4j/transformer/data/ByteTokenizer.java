package io.github.ulysses4j.transformer.data;

import static io.github.ulysses4j.transformer.Refusal.require;

import java.util.Arrays;

/** Each byte is its own token. */
record ByteTokenizer(int vocabulary) implements Tokenizer {
  @Override
  public int[] encode(byte[] before, byte[] text, boolean closes, String where) {
    int[] ids = new int[text.length];
    Arrays.setAll(ids, i -> Byte.toUnsignedInt(text[i]));
    int largest = Arrays.stream(ids).max().orElse(0);
    require(
        largest < vocabulary,
        "The model has no tokenizer.json, so text is read as bytes, but %s has the byte %d and"
            + " vocab_size is %d. Add the tokenizer, or give input_ids.",
        where,
        largest,
        vocabulary);
    return ids;
  }

  @Override
  public void close() {}
}
