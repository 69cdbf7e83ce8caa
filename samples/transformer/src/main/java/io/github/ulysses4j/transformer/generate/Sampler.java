package io.github.ulysses4j.transformer.generate;

import static io.github.ulysses4j.transformer.Refusal.require;

import java.util.Arrays;
import java.util.SplittableRandom;

/** Chooses each token from its logits. Equal logits go to the lowest id first. */
public final class Sampler {
  private final double temperature;
  private final double topP;
  private final SplittableRandom random;

  /**
   * Makes a sampler, which is greedy at a temperature of 0.
   *
   * @param topP it draws from the fewest tokens whose probabilities add up to this
   */
  public Sampler(double temperature, double topP, long seed) {
    this.temperature = temperature;
    this.topP = topP;
    this.random = new SplittableRandom(seed);
  }

  /** Returns the sampler that takes the likeliest token. */
  public static Sampler greedy() {
    return new Sampler(0, 1, 0);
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
        "The model gave the logit %s, so no token can be chosen. Check its weights.",
        logits[best]);
    return temperature == 0 ? best : draw(logits, logits[best]);
  }

  private int draw(float[] logits, double top) {
    // A weight's bits over its id: positive floats sort as their bits do.
    long[] ranked = new long[logits.length];
    double total = 0;
    for (int id = 0; id < logits.length; id++) {
      float weight = (float) Math.exp((logits[id] - top) / temperature);
      ranked[id] = (long) Float.floatToRawIntBits(weight) << 32 | (Integer.MAX_VALUE - id);
      total += weight;
    }
    Arrays.sort(ranked);

    int last = ranked.length - 1;
    double kept = weightOf(ranked[last]);
    while (last > 0 && kept < topP * total && weightOf(ranked[last - 1]) > 0) {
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

  private static float weightOf(long entry) {
    return Float.intBitsToFloat((int) (entry >>> 32));
  }
}
