package io.github.ulysses4j.transformer.data;

/**
 * What some training data was seen to hold.
 *
 * @param hasText whether there is text, which needs the tokenizer, and not only ids
 * @param hasLabels whether a line has labels or a mask
 */
public record Contents(boolean hasText, boolean hasLabels) {
  public static final Contents NOTHING = new Contents(false, false);
  static final Contents TEXT = new Contents(true, false);

  Contents and(Contents other) {
    return new Contents(hasText || other.hasText, hasLabels || other.hasLabels);
  }
}
