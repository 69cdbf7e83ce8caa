package io.github.ulysses4j.collectives;

/**
 * One finished event of a rank. Times are in nanoseconds.
 *
 * @param onGpu whether the times are those of the rank's {@link GpuClock}, and not of {@link
 *     System#nanoTime}
 * @param idle the first part of a wait, which was for a slower rank
 */
record TraceEvent(Subject subject, boolean onGpu, long start, long end, long idle) {
  enum Kind {
    COMPUTE,
    COMMUNICATION,
    WAIT
  }

  /**
   * What an event is about: a span, a call, or the call that is waited for.
   *
   * @param groupSize the ranks of the call's communicator
   */
  record Subject(Kind kind, String name, int groupSize, long bytesSent, long auxiliaryBytesSent) {}
}
