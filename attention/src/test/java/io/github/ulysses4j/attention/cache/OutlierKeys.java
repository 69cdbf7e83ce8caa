package io.github.ulysses4j.attention.cache;

import io.github.ulysses4j.attention.testing.CaseInputs;

/**
 * Gaussian keys of one head with a large channel in some tokens, and the relative error that an
 * int8 cache may give the output.
 *
 * <p>A channel spans 6 deviations in 254 steps, so rounding adds 6 / 254 / √12 = 0.7% to a key or a
 * value. A score is off by as much, and the output by √2 times that. A grid that has grown may be
 * 1.5 times too wide, which makes 1% for each of the two, and 1.4% in all.
 */
enum OutlierKeys {
  PLAIN(1),
  BIAS(1),
  /** A level is a power of two, so it may miss the best one by √2. */
  SMALL_SINK(Math.sqrt(2)),
  SINK_AND_FOUR_BIASES(Math.sqrt(2)),
  EVERY_SEVENTH_UNBIASED(Math.sqrt(2)),
  /** The channel spans 300, so it is off by 300 / 254 / √12 = 0.34, and a score by 4.3%. */
  READ_BIAS_AND_SINK(4.3),
  /**
   * The outlier's scale is 16 to 32 times the others', and so is the error of its score. It is one
   * key in about 64, so the error grows by up to 32 / √64.
   */
  OUTLIER(4),
  FIRST_IS_OUTLIER(4),
  /**
   * The channel spans up to 3000 / 16, so the others are off by 0.21 in it, and their scores by
   * 2.7%.
   */
  READ_OUTLIER(2.7 * Math.sqrt(2)),
  /** No level could keep this token's other channels, so it costs the other tokens nothing. */
  BOUNDLESS_OUTLIER(Math.sqrt(2));

  private static final double ORDINARY_ERROR = 1.5 * 6 / 254 / Math.sqrt(12);

  private final double keyErrorFactor;

  OutlierKeys(double keyErrorFactor) {
    this.keyErrorFactor = keyErrorFactor;
  }

  double bound() {
    return ORDINARY_ERROR * Math.hypot(keyErrorFactor, 1);
  }

  void applyTo(CaseInputs in) {
    int dim = in.c.dim;
    for (int token = 0; token < in.c.keys; token++) {
      for (int d = 0; d < (this == SINK_AND_FOUR_BIASES ? 4 : 1); d++) {
        int at = token * dim + d;
        in.k[at] += offset(token) / (float) (1 + d);
        in.q[at] = query();
      }
    }
    for (int d = 0; d < dim && this == SMALL_SINK; d++) {
      in.k[d] *= 0.01f;
      in.v[d] *= 0.01f;
    }
  }

  /** A query that reads the large channel turns away from the odd token, so the others decide. */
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
