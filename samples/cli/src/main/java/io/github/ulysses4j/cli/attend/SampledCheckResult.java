package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.cli.console.CheckFailedException;
import io.github.ulysses4j.cli.console.Json;
import io.github.ulysses4j.cli.console.Text;
import java.io.Serializable;

/**
 * How sampled results compare with float64.
 *
 * @param queries how many rows of out, lse and dq were compared
 * @param keys how many rows of dk and dv were compared
 * @param worstError the largest error, as a multiple of its tolerance; infinite for NaN
 * @param worstPlace that element and its values, in words
 */
public record SampledCheckResult(int queries, int keys, double worstError, String worstPlace)
    implements Serializable {
  public static final SampledCheckResult NOTHING_CHECKED = new SampledCheckResult(0, 0, 0, "");

  /** Returns the verdict on both samples. */
  SampledCheckResult and(SampledCheckResult other) {
    SampledCheckResult worse = other.worstError > worstError ? other : this;
    return new SampledCheckResult(
        queries + other.queries, keys + other.keys, worse.worstError, worse.worstPlace);
  }

  boolean isEmpty() {
    return queries + keys == 0;
  }

  public void requirePassed() {
    if (worstError > 1) {
      throw new CheckFailedException(
          "The check against float64 failed: %s. No output was written."
              .concat(" Unless --scale makes the scores overflow f32, please report this run.")
              .formatted(worstPlace));
    }
  }

  public String summary() {
    return "passed: %s%s match float64, using %s of the tolerance%s"
        .formatted(
            Text.count(queries, "query row"),
            keys == 0 ? "" : " and " + Text.count(keys, "key row"),
            Text.percent(worstError),
            keys == 0 ? "; dk and dv were too costly to check" : "");
  }

  Json json() {
    return new Json()
        .with("passed", worstError <= 1)
        .with("queryRows", queries)
        .with("keyRows", keys)
        .with("errorOverTolerance", worstError);
  }
}
