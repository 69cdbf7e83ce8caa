package io.github.ulysses4j.memory;

/**
 * A point in a device's queue of work, from {@link Device#record}. It is done once all the work
 * queued before it has finished. Whoever records an event closes it, and may do so straight after
 * passing it to {@link Device#waitFor}. Any thread may use it.
 */
public sealed interface Event extends AutoCloseable permits CpuDevice.Done, StreamEvent {
  /** Returns whether the work before this point has finished. It does not block. */
  boolean isDone();

  /** Blocks until the work before this point has finished. */
  void synchronize();

  /** Releases the event. Waits already queued on it still hold. Closing twice is harmless. */
  @Override
  void close();
}
