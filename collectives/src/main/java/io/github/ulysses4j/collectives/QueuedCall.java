package io.github.ulysses4j.collectives;

/** An issued call, as its {@link CallQueue} sees it. */
interface QueuedCall extends Handle {
  /** The task for the communication thread. It does not throw. */
  void run();

  /** As {@link #await}, but it meters nothing and leaves a failure to the world. */
  void awaitQuietly();
}
