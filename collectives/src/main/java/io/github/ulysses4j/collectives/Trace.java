package io.github.ulysses4j.collectives;

import io.github.ulysses4j.collectives.trace.RankTimeline;
import io.github.ulysses4j.collectives.trace.TraceBuffer;
import io.github.ulysses4j.collectives.trace.TraceFile;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Objects;

/**
 * Records one rank's compute, communication and waiting, for a file that <a
 * href="https://perfetto.dev">Perfetto</a> shows. Every rank starts a trace, and all write one file
 * together. Compute is what {@link Communicator#span} marks; communication and waiting are recorded
 * automatically.
 *
 * {@snippet :
 * try (var trace = Trace.start(world)) {
 *   step(world);
 *   trace.write(Path.of("trace.json"));
 * }
 * }
 *
 * <p>Whoever starts a trace closes it. The thread that makes the rank's calls uses it.
 */
public final class Trace implements AutoCloseable {
  private static final int DEFAULT_EVENTS = 200_000;

  private final Communicator group;
  private final TraceBuffer buffer;
  private boolean closed;

  private Trace(Communicator group, int mostEvents) {
    this.group = group;
    this.buffer = group.endpoint.timeline().startTrace(mostEvents);
  }

  /** As {@link #start(Communicator, int)}, with room for 200,000 events. */
  public static Trace start(Communicator group) {
    return start(group, DEFAULT_EVENTS);
  }

  /**
   * Records the spans, calls and waits that this rank begins from now on, in any of its groups.
   * This method does not block.
   *
   * @param group the ranks that will write the file together
   * @param mostEvents how many events this rank keeps, at about 100 bytes of heap each. Later ones
   *     are dropped, and the file says how many
   * @throws IllegalStateException if this rank is being traced already
   */
  public static Trace start(Communicator group, int mostEvents) {
    if (mostEvents < 1) {
      throw new IllegalArgumentException(
          "The trace has room for %d events, but it needs at least 1. Leave the number out for %d."
              .formatted(mostEvents, DEFAULT_EVENTS));
    }
    return new Trace(Objects.requireNonNull(group, "group"), mostEvents);
  }

  /**
   * Waits for this rank's calls and its device, closes the trace, and writes the events of all
   * ranks in Chrome's trace format. Every rank of the group calls it. Rank 0 writes its own {@code
   * file}, whole or not at all, so the ranks need no shared file system. A span that is still open
   * is left out. The meter counts what this sends as auxiliary bytes.
   *
   * @throws IOException on every rank, if rank 0 cannot write the file. The world stays healthy
   * @throws RankFailedException if the world has failed
   */
  public void write(Path file) throws IOException {
    try {
      Objects.requireNonNull(file, "file");
      if (closed) {
        throw new IllegalStateException(
            "The trace of %s has been written or closed. Start another.".formatted(group));
      }
      RankTimeline timeline = group.endpoint.timeline();
      timeline.stopTrace(buffer);
      group.synchronize();
      TraceFile.write(group, buffer, timeline.flushGpuTimes(), System::nanoTime, file);
    } catch (RuntimeException | Error e) {
      group.abort(e); // the peers would wait for this rank's events
      throw e;
    } finally {
      close();
    }
  }

  /** Stops recording, and discards what was not written. Closing twice is harmless. */
  @Override
  public void close() {
    closed = true;
    group.endpoint.timeline().stopTrace(buffer);
    buffer.take();
  }
}
