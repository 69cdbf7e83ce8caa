package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.cli.console.CheckFailedException;
import io.github.ulysses4j.cli.console.JsonOutput;
import io.github.ulysses4j.cli.console.Text;
import java.io.Serializable;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * How the sampled rows compare with float64.
 *
 * @param queries how many rows of out, lse and dq were compared
 * @param keys how many rows of dk and dv were compared
 * @param worstError the largest error, as a multiple of its tolerance; infinite for NaN
 * @param worstPlace describes the element with that error if it failed, and is otherwise empty
 */
public record SampledCheckResult(int queries, int keys, double worstError, String worstPlace)
    implements Serializable {
  public static final SampledCheckResult NOTHING_CHECKED = new SampledCheckResult(0, 0, 0, "");

  /** Combines the results of two checks. */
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

  Map<String, @Nullable Object> json() {
    var json = JsonOutput.object();
    json.put("passed", worstError <= 1);
    json.put("queryRows", queries);
    json.put("keyRows", keys);
    json.put("errorOverTolerance", worstError);
    return json;
  }
}
