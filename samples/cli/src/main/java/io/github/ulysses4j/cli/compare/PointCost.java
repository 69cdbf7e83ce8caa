package io.github.ulysses4j.cli.compare;

/**
 * What one step of a {@link SweepPoint} costs, as measured or as predicted.
 *
 * @param exchangeSeconds how long compute waits for attention's transfers
 * @param communicationSeconds that, and the waits for ZeRO's
 * @param peakBytes the worst rank's use of its pool
 */
record PointCost(
    double seconds, double exchangeSeconds, double communicationSeconds, long peakBytes) {

  double allToAllShare() {
    return exchangeSeconds / seconds;
  }

  double communicationShare() {
    return communicationSeconds / seconds;
  }
}
