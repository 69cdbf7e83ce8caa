package io.github.ulysses4j.transformer.run;

/**
 * One finished step, identical on all ranks. Waiting times are means over the ranks.
 *
 * @param loss before the update
 * @param gradNorm before clipping
 * @param tokens the step's tokens over all ranks
 * @param seconds the slowest rank's time, without reading data or saving
 * @param peakBytes the worst rank's peak use of its pool, since the run began
 * @param attentionExchangeSeconds how long compute waited for attention's transfers
 * @param zeroSeconds how long compute waited for ZeRO's weights and gradients
 * @param idleSeconds how long compute waited for slower ranks
 */
public record StepReport(
    long step,
    double loss,
    double gradNorm,
    double rate,
    long tokens,
    long labels,
    double seconds,
    long peakBytes,
    double attentionExchangeSeconds,
    double zeroSeconds,
    double idleSeconds) {

  /** Returns the throughput of all ranks together. */
  public double tokensPerSecond() {
    return (double) tokens / seconds;
  }

  /** Returns the share of the step's time for which compute waited for transfers. */
  public double communicationShare() {
    return (attentionExchangeSeconds + zeroSeconds) / seconds;
  }
}
