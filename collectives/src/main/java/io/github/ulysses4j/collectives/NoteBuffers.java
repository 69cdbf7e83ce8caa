package io.github.ulysses4j.collectives;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;

/** Native memory for headers and notes, used again and again. For a {@link LinkWorld}'s thread. */
final class NoteBuffers {
  @SuppressWarnings("MustBeClosedChecker") // by free, unless the link may still use it
  private final Arena arena = Arena.ofShared();

  private final Map<Long, Deque<MemorySegment>> unused = new HashMap<>();

  /** Returns a buffer of at least this many bytes. */
  MemorySegment take(int bytes) {
    long size = Long.highestOneBit(2L * Math.max(bytes, Header.BYTES) - 1);
    MemorySegment buffer = unusedOf(size).poll();
    return buffer == null ? arena.allocate(size, Long.BYTES) : buffer;
  }

  void giveBack(MemorySegment buffer) {
    unusedOf(buffer.byteSize()).push(buffer);
  }

  void free() {
    arena.close();
  }

  private Deque<MemorySegment> unusedOf(long size) {
    return unused.computeIfAbsent(size, _ -> new ArrayDeque<>());
  }
}
