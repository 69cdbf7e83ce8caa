package io.github.ulysses4j.transformer.tokenizer;

import static io.github.ulysses4j.transformer.Refusal.require;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Arrays;
import java.util.List;

/** Each byte is its own token. */
public record ByteTokenizer(int vocabulary) implements Tokenizer {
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
  public String decode(List<Integer> ids) {
    byte[] bytes = new byte[ids.size()];
    for (int i = 0; i < bytes.length; i++) {
      bytes[i] = (byte) Math.min(ids.get(i), 0xff); // 0xff is invalid in UTF-8
    }
    return new String(bytes, UTF_8);
  }
}
