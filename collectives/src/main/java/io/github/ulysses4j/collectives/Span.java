package io.github.ulysses4j.collectives;

/**
 * A stretch of one rank's own work, from {@link Communicator#span}. Whoever opens it closes it. The
 * thread that makes the rank's calls uses it.
 */
public sealed interface Span extends AutoCloseable permits Communicator.OpenSpan {
  /** Ends the span, and any that is still open inside it. Closing twice is harmless. */
  @Override
  void close();
}
