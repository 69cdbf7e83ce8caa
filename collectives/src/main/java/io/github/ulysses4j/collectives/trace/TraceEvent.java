package io.github.ulysses4j.collectives.trace;

/**
 * One finished event of a rank. Times are in nanoseconds.
 *
 * @param onGpu whether the times are those of the rank's {@link GpuClock}, and not of {@link
 *     System#nanoTime}
 * @param idle the length of a wait's first part, in which a slower rank had not yet arrived
 */
public record TraceEvent(Subject subject, boolean onGpu, long start, long end, long idle) {
  public enum Kind {
    COMPUTE,
    COMMUNICATION,
    WAIT
  }

  /**
   * What an event is about: a span, a call, or the call that is waited for.
   *
   * @param groupSize the number of ranks of the call's communicator
   */
  public record Subject(
      Kind kind, String name, int groupSize, long bytesSent, long auxiliaryBytesSent) {}
}
