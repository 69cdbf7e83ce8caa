package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.cli.console.Text;
import org.jspecify.annotations.Nullable;

/**
 * The outcome of a {@link SweepPoint}.
 *
 * @param tokens the tokens of one step, over all ranks
 * @param reason why there is no measurement, or else empty
 */
record SweepPointResult(
    SweepPoint point,
    double tokens,
    Status status,
    String reason,
    @Nullable PointCost measured,
    @Nullable PointCost predicted) {

  enum Status {
    OK,
    OUT_OF_MEMORY,
    UNSUPPORTED;

    @Override
    public String toString() {
      return Text.name(this).replace('_', ' ');
    }
  }

  double tokensPerSecond(PointCost cost) {
    return tokens / cost.seconds();
  }
}
