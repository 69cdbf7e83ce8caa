package io.github.ulysses4j.collectives.transport.link;

import io.github.ulysses4j.collectives.Link;

/** A link with no thread of its own, which moves bytes only while it is polled. */
public interface PolledLink extends Link {
  /** Moves what can move without waiting, and completes the stages of what has ended. */
  void poll();

  /** Called once after the last poll, and after any {@link #cancel}. */
  void end();
}
