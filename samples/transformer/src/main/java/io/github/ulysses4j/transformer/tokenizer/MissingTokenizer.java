package io.github.ulysses4j.transformer.tokenizer;

import io.github.ulysses4j.transformer.Refusal;
import java.nio.file.Path;
import java.util.List;

/** Used when a model's tokenizer is missing. It refuses text; token ids still work. */
public record MissingTokenizer(Path folder, int vocabulary) implements Tokenizer {
  @Override
  public int[] encode(byte[] before, byte[] text, boolean closes, String where) {
    throw refusal();
  }

  @Override
  public String decode(List<Integer> ids) {
    throw refusal();
  }

  private Refusal refusal() {
    return new Refusal(
        "%s has no tokenizer.json, so text cannot be turned into this model's tokens. Add that file,"
            + " which transformers writes when it saves a tokenizer, or give token ids.",
        folder);
  }
}
