package io.github.ulysses4j.transformer.eval;

/**
 * One point of an evaluation.
 *
 * @param series the curve that the point belongs to: a depth, a data set or {@link #ALL}
 * @param value the mean over its samples
 */
public record Score(String series, int length, double value, long samples) {
  /** The series of all samples of a length. */
  public static final String ALL = "all";
}
