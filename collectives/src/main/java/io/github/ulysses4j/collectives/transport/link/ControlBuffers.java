package io.github.ulysses4j.collectives.transport.link;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * A pool of native memory for headers and control messages. Only the thread of a {@link LinkWorld}
 * uses it, except that any thread may call {@link #release}.
 */
final class ControlBuffers {
  @SuppressWarnings("MustBeClosedChecker") // by the last release
  private final Arena arena = Arena.ofShared();

  private final Map<Long, Deque<MemorySegment>> unused = new HashMap<>();
  private final AtomicInteger users = new AtomicInteger(1);

  /** Returns a buffer of at least this many bytes. */
  MemorySegment take(int bytes) {
    long size = Long.highestOneBit(2L * Math.max(bytes, MessageHeader.BYTES) - 1);
    MemorySegment buffer = unusedOf(size).poll();
    return buffer == null ? arena.allocate(size, Long.BYTES) : buffer;
  }

  void giveBack(MemorySegment buffer) {
    unusedOf(buffer.byteSize()).push(buffer);
  }

  /** Adds a user, such as a message that may outlast a failed world. The world is the first. */
  void retain() {
    users.incrementAndGet();
  }

  void release() {
    if (users.decrementAndGet() == 0) {
      arena.close();
    }
  }

  private Deque<MemorySegment> unusedOf(long size) {
    return unused.computeIfAbsent(size, _ -> new ArrayDeque<>());
  }
}
