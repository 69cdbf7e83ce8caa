package io.github.ulysses4j.collectives.trace;

/**
 * One finished event of a rank. Times are in nanoseconds.
 *
 * @param name that of the span, the call, or the call that is waited for
 * @param groupSize the number of ranks of the call's communicator
 * @param onGpu whether the times are those of the rank's {@link GpuClock}, and not of {@link
 *     System#nanoTime}
 * @param idle the length of a wait's first part, in which a slower rank had not yet arrived
 */
public record TraceEvent(
    Kind kind,
    String name,
    int groupSize,
    long bytesSent,
    long auxiliaryBytesSent,
    boolean onGpu,
    long start,
    long end,
    long idle) {
  public enum Kind {
    COMPUTE,
    COMMUNICATION,
    WAIT
  }
}
