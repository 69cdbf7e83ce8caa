package io.github.ulysses4j.transformer.generate;

import static io.github.ulysses4j.transformer.Refusal.require;

import java.util.Arrays;
import java.util.SplittableRandom;

/** Chooses the next token from its logits. Among equal logits, the lowest id comes first. */
public final class Sampler {
  private final double temperature;
  private final int topK;
  private final double topP;
  private final double minP;
  private final SplittableRandom random;

  /**
   * Makes a sampler, which is greedy at a temperature of 0. The cut-offs apply in this order.
   *
   * @param topK keeps this many of the likeliest tokens, and any as likely as the last; 0 keeps all
   * @param topP keeps the fewest of those whose probabilities add up to this share of their sum
   * @param minP drops those that are less likely than this share of the likeliest
   */
  Sampler(double temperature, int topK, double topP, double minP, long seed) {
    this.temperature = temperature;
    this.topK = topK;
    this.topP = topP;
    this.minP = minP;
    this.random = new SplittableRandom(seed);
  }

  /** Returns the sampler that takes the likeliest token. */
  public static Sampler greedy() {
    return new Sampler(0, 0, 1, 0, 0);
  }

  int choose(float[] logits) {
    int best = 0;
    for (int id = 0; id < logits.length; id++) {
      if (Float.isNaN(logits[id])) {
        best = id;
        break;
      }
      best = logits[id] > logits[best] ? id : best;
    }
    require(
        Float.isFinite(logits[best]),
        "The model gave the logit %s, which is not finite, so no token can be chosen. Check its weights, and that its"
            + " generation settings leave a token.",
        logits[best]);
    return temperature == 0 ? best : draw(logits, logits[best]);
  }

  private int draw(float[] logits, double top) {
    double floor = kthLargest(logits);
    // Each entry has the weight's bits above the id's, since positive floats sort as their bits do.
    long[] ranked = new long[logits.length];
    double total = 0;
    for (int id = 0; id < logits.length; id++) {
      float weight = logits[id] < floor ? 0 : (float) Math.exp((logits[id] - top) / temperature);
      ranked[id] = (long) Float.floatToRawIntBits(weight) << 32 | (Integer.MAX_VALUE - id);
      total += weight;
    }
    Arrays.sort(ranked);

    double min = Math.max(minP, Float.MIN_VALUE); // the likeliest token's weight is 1
    int last = ranked.length - 1;
    double kept = weightOf(ranked[last]);
    while (last > 0 && kept < topP * total && weightOf(ranked[last - 1]) >= min) {
      kept += weightOf(ranked[--last]);
    }
    int chosen = ranked.length - 1;
    for (double left = random.nextDouble(kept); chosen > last; chosen--) {
      left -= weightOf(ranked[chosen]);
      if (left < 0) {
        break;
      }
    }
    return Integer.MAX_VALUE - (int) ranked[chosen];
  }

  private double kthLargest(float[] logits) {
    if (topK == 0 || topK >= logits.length) {
      return Double.NEGATIVE_INFINITY;
    }
    float[] sorted = logits.clone();
    Arrays.sort(sorted);
    return sorted[sorted.length - topK];
  }

  private static float weightOf(long entry) {
    return Float.intBitsToFloat((int) (entry >>> 32));
  }
}
