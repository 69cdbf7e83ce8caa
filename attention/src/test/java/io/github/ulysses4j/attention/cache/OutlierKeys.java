package io.github.ulysses4j.attention.cache;

import io.github.ulysses4j.attention.testing.CaseInputs;

/**
 * Patterns of Gaussian keys in which one channel is very large in some tokens. Each has a bound on
 * the relative error of the output from an int8 cache. {@code READ_} means that the queries give
 * weight to the large channel, and a sink is a first token that lacks the bias.
 *
 * <p>A channel's range spans 6 standard deviations in 254 steps, so rounding adds 6 / 254 / √12 =
 * 0.7% to a key or a value. A score has the same error, and the output √2 times that. A range that
 * has been widened for later tokens may be 1.5 times too wide. That makes 1% for the keys, 1% for
 * the values and 1.4% in all. Each constant's argument multiplies the keys' error.
 */
enum OutlierKeys {
  PLAIN(1),
  BIAS(1),
  /** A token's scale is a power of two, so it may differ from the best scale by a factor of √2. */
  SMALL_SINK(Math.sqrt(2)),
  SINK_AND_FOUR_BIASES(Math.sqrt(2)),
  EVERY_SEVENTH_UNBIASED(Math.sqrt(2)),
  /** The channel's range is 300, so its error is 300 / 254 / √12 = 0.34, and a score's is 4.3%. */
  READ_BIAS_AND_SINK(4.3),
  /**
   * The outlier's scale is 16 to 32 times the others', and so is the error of its score. It is one
   * key in about 64, so the error grows by up to 32 / √64.
   */
  OUTLIER(4),
  FIRST_IS_OUTLIER(4),
  /**
   * The channel's range is up to 3000 / 16, so the other tokens have an error of 0.21 in that
   * channel, and of 2.7% in their scores.
   */
  READ_OUTLIER(2.7 * Math.sqrt(2)),
  /**
   * No scale could preserve the outlier's other channels, so the cache does not try, and the other
   * tokens lose no accuracy.
   */
  BOUNDLESS_OUTLIER(Math.sqrt(2));

  private static final double ORDINARY_ERROR = 1.5 * 6 / 254 / Math.sqrt(12);

  private final double keyErrorFactor;

  OutlierKeys(double keyErrorFactor) {
    this.keyErrorFactor = keyErrorFactor;
  }

  double bound() {
    return ORDINARY_ERROR * Math.hypot(keyErrorFactor, 1);
  }

  void applyTo(CaseInputs inputs) {
    int dim = inputs.spec.dim;
    for (int token = 0; token < inputs.spec.keys; token++) {
      for (int d = 0; d < (this == SINK_AND_FOUR_BIASES ? 4 : 1); d++) {
        int at = token * dim + d;
        inputs.k[at] += offset(token) / (float) (1 + d);
        inputs.q[at] = query();
      }
    }
    for (int d = 0; d < dim && this == SMALL_SINK; d++) {
      inputs.k[d] *= 0.01f;
      inputs.v[d] *= 0.01f;
    }
  }

  /**
   * Returns the queries' value in the large channel. Its sign gives the unusual token a low score,
   * so that the other tokens decide the output.
   */
  private float query() {
    return switch (this) {
      case READ_BIAS_AND_SINK -> 1;
      case READ_OUTLIER, BOUNDLESS_OUTLIER -> -1;
      default -> 0;
    };
  }

  private float offset(int token) {
    return switch (this) {
      case PLAIN -> 0;
      case BIAS -> 300;
      case SMALL_SINK, SINK_AND_FOUR_BIASES, READ_BIAS_AND_SINK -> token == 0 ? 0 : 300;
      case EVERY_SEVENTH_UNBIASED -> token % 7 == 0 ? 3 : 300;
      case OUTLIER, READ_OUTLIER -> token == 5 ? 3000 : 0;
      case FIRST_IS_OUTLIER -> token == 0 ? 3000 : 0;
      case BOUNDLESS_OUTLIER -> token == 5 ? 1e30f : 0;
    };
  }
}
