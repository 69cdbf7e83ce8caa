package io.github.ulysses4j.cli.compare;

/**
 * What one step of a {@link SweepPoint} costs, as measured or as predicted.
 *
 * @param exchangeSeconds how long compute waits for attention's transfers
 * @param communicationSeconds how long compute waits for attention's and ZeRO's transfers
 * @param peakBytes the largest peak of any rank's memory pool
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
