package io.github.ulysses4j.transformer.data;

/**
 * What a check of the first part of the training data found.
 *
 * @param hasText whether there is text, which needs the tokenizer, and not only ids
 * @param hasLabels whether a line has labels or a mask
 */
public record DataSummary(boolean hasText, boolean hasLabels) {
  public static final DataSummary NOTHING = new DataSummary(false, false);
  static final DataSummary TEXT = new DataSummary(true, false);

  DataSummary and(DataSummary other) {
    return new DataSummary(hasText || other.hasText, hasLabels || other.hasLabels);
  }
}
