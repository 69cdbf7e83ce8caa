package io.github.ulysses4j.collectives.queue;

import io.github.ulysses4j.collectives.Handle;

/** An issued call, as its {@link CallQueue} sees it. */
interface QueuedCall extends Handle {
  /** The task for the communication thread. It does not throw. */
  void run();

  /** As {@link #await}, but it does not meter the wait, and does not throw the call's failure. */
  void awaitQuietly();
}
