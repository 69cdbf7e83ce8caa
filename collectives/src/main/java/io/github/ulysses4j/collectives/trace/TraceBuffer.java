package io.github.ulysses4j.collectives.trace;

import java.util.ArrayList;
import java.util.List;

/** Keeps the first events of one rank's trace, and counts the rest. Any thread may use it. */
public final class TraceBuffer {
  final int worldRank;
  final long startedAt;
  private final int capacity;
  private List<TraceEvent> events = new ArrayList<>();
  private long dropped;

  TraceBuffer(int worldRank, long startedAt, int capacity) {
    this.worldRank = worldRank;
    this.startedAt = startedAt;
    this.capacity = capacity;
  }

  synchronized void add(TraceEvent traced) {
    if (events.size() < capacity) {
      events.add(traced);
    } else {
      dropped++;
    }
  }

  synchronized long dropped() {
    return dropped;
  }

  /** Hands over the events, in the order in which they were added. */
  public synchronized List<TraceEvent> take() {
    List<TraceEvent> taken = events;
    events = new ArrayList<>();
    return taken;
  }
}
