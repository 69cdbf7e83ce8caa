package io.github.ulysses4j.djl;

import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.training.GradientCollector;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Exclusive use of DJL's gradient collector. A JVM may have only one collector open, so ranks that
 * are threads take turns. A graph outlives the collector that recorded it. One thread opens, uses
 * and closes this.
 */
final class Recording implements AutoCloseable {
  private static final Lock TURN = new ReentrantLock();

  private GradientCollector collector = takeTurn();
  private boolean open = true;

  /** Releases the collector during a collective call, so that other ranks can reach that call. */
  void pausedFor(Runnable collective) {
    close();
    collective.run();
    collector = takeTurn();
    open = true;
  }

  /** Adds the scalar's gradient to every leaf of its graph. */
  void backward(NDArray scalar) {
    collector.backward(scalar);
  }

  @Override
  public void close() {
    if (open) {
      open = false;
      try {
        collector.close();
      } finally {
        TURN.unlock();
      }
    }
  }

  @SuppressWarnings("LockNotBeforeTry") // close unlocks
  private static GradientCollector takeTurn() {
    TURN.lock();
    try {
      return Engine.getInstance().newGradientCollector();
    } catch (Throwable e) {
      TURN.unlock();
      throw e;
    }
  }
}
