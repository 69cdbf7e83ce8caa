package io.github.ulysses4j.collectives.trace;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.io.SerializedString;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import java.io.IOException;
import java.io.StringWriter;
import java.math.BigDecimal;
import java.util.Comparator;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** One rank's events in Chrome's trace format: a process, with a thread for each track. */
final class ChromeTraceEvents {
  static final String SEPARATOR = ",\n";

  private static final JsonFactory JSON = new JsonFactory();
  private static final int PIECE_CHARS = 1 << 18;
  private static final int THREAD_IDS_PER_RANK = 10;

  private enum Track {
    COMPUTE(1, "compute"),
    COMMUNICATION(2, "communication"),
    WAITING(3, "waiting"),
    /** Waits of a GPU rank's host, during which the GPU may be computing or stalled. */
    HOST_WAITING(4, "waiting (host)");

    final int number;
    final String title;

    Track(int number, String title) {
      this.number = number;
      this.title = title;
    }
  }

  private final int rank;
  private final long dropped;
  private final Device device;
  private final ClockAlignment shift;
  private final long gpuOffset;
  private final Iterator<TraceEvent> events;
  private final Map<Track, Long> trackEnds = new TreeMap<>();
  private boolean described;
  private boolean finished;

  ChromeTraceEvents(TraceBuffer buffer, Device device, ClockAlignment shift, long gpuOffset) {
    this.rank = buffer.worldRank;
    this.dropped = buffer.dropped();
    this.device = device;
    this.shift = shift;
    this.gpuOffset = gpuOffset;
    List<TraceEvent> taken = buffer.take();
    // Of two events that start together, a viewer shows the first as the outer one.
    taken.sort(
        Comparator.comparingLong((TraceEvent traced) -> alignedTime(traced, traced.start()))
            .thenComparingLong(traced -> traced.start() - traced.end()));
    this.events = taken.iterator();
  }

  /** Returns the next elements of the array {@code traceEvents}, or "" once there are no more. */
  String nextPiece() throws IOException {
    var text = new StringWriter();
    try (JsonGenerator json = JSON.createGenerator(text)) {
      json.setRootValueSeparator(new SerializedString(SEPARATOR));
      if (!described) {
        described = true;
        describeRank(json);
      }
      while (events.hasNext() && text.getBuffer().length() < PIECE_CHARS) {
        write(json, events.next());
      }
      if (!events.hasNext() && !finished) {
        finished = true;
        markDropped(json);
      }
    }
    return text.toString();
  }

  private void describeRank(JsonGenerator json) throws IOException {
    String title = "rank %s on %s".formatted(rank, device);
    metadata(json, "process_name", Track.COMPUTE);
    json.writeStringField("name", dropped == 0 ? title : title + ", " + droppedNotice());
    json.writeNumberField("droppedEvents", dropped);
    json.writeNumberField("clockUncertaintyNanos", shift.uncertainty());
    endEvent(json);
    metadata(json, "process_sort_index", Track.COMPUTE);
    json.writeNumberField("sort_index", rank);
    endEvent(json);
    for (Track track : Track.values()) {
      if (track != Track.HOST_WAITING || device instanceof CudaDevice) {
        metadata(json, "thread_name", track);
        json.writeStringField("name", track.title);
        endEvent(json);
      }
    }
  }

  private void write(JsonGenerator json, TraceEvent traced) throws IOException {
    Track track = trackOf(traced);
    long trackEnd = trackEnds.getOrDefault(track, Long.MIN_VALUE);
    long start = alignedTime(traced, traced.start());
    long end = alignedTime(traced, traced.end());
    if (track != Track.COMPUTE) {
      // Only spans may nest. Two threads can wait at the same time, and a viewer would drop one of
      // two overlapping waits, so they are clipped.
      start = Math.max(start, trackEnd);
      end = Math.max(start, end);
    }
    trackEnds.put(track, Math.max(trackEnd, end));
    switch (traced.kind()) {
      case COMPUTE -> {
        complete(json, traced.name(), "compute", track, start, end);
        endEvent(json);
      }
      case COMMUNICATION -> {
        complete(json, traced.name(), "communication", track, start, end);
        json.writeNumberField("bytesSent", traced.bytesSent());
        json.writeNumberField("auxiliaryBytesSent", traced.auxiliaryBytesSent());
        json.writeNumberField("groupSize", traced.groupSize());
        endEvent(json);
      }
      case WAIT -> {
        long arrival = Math.clamp(alignedTime(traced, traced.start() + traced.idle()), start, end);
        writeWait(json, "idle", traced, track, start, arrival);
        writeWait(json, "transfer", traced, track, arrival, end);
      }
    }
  }

  private void writeWait(
      JsonGenerator json, String reason, TraceEvent call, Track track, long start, long end)
      throws IOException {
    if (end > start) {
      complete(json, reason, "waiting", track, start, end);
      json.writeStringField("call", call.name());
      endEvent(json);
    }
  }

  private void markDropped(JsonGenerator json) throws IOException {
    if (dropped > 0) {
      startEvent(json, droppedNotice(), "i", Track.COMPUTE);
      json.writeStringField("s", "p");
      long last = trackEnds.values().stream().max(Long::compare).orElse(0L);
      json.writeNumberField("ts", microseconds(last));
      json.writeEndObject();
    }
  }

  private String droppedNotice() {
    return dropped + " later events dropped";
  }

  private Track trackOf(TraceEvent traced) {
    return switch (traced.kind()) {
      case COMPUTE -> Track.COMPUTE;
      case COMMUNICATION -> Track.COMMUNICATION;
      case WAIT ->
          device instanceof CudaDevice && !traced.onGpu() ? Track.HOST_WAITING : Track.WAITING;
    };
  }

  private long alignedTime(TraceEvent traced, long time) {
    return time + (traced.onGpu() ? gpuOffset : 0) + shift.nanos();
  }

  /** Leaves the event open inside its {@code args}, as {@link #complete} does. */
  private void metadata(JsonGenerator json, String name, Track track) throws IOException {
    startEvent(json, name, "M", track);
    json.writeObjectFieldStart("args");
  }

  private void complete(
      JsonGenerator json, String name, String category, Track track, long start, long end)
      throws IOException {
    startEvent(json, name, "X", track);
    json.writeStringField("cat", category);
    json.writeNumberField("ts", microseconds(start));
    json.writeNumberField("dur", microseconds(end - start));
    json.writeObjectFieldStart("args");
  }

  private void startEvent(JsonGenerator json, String name, String phase, Track track)
      throws IOException {
    json.writeStartObject();
    // The round trip through UTF-8 replaces half of a surrogate pair, which the file cannot hold.
    json.writeStringField("name", new String(name.getBytes(UTF_8), UTF_8));
    json.writeStringField("ph", phase);
    json.writeNumberField("pid", rank);
    json.writeNumberField("tid", THREAD_IDS_PER_RANK * rank + track.number);
  }

  private static void endEvent(JsonGenerator json) throws IOException {
    json.writeEndObject();
    json.writeEndObject();
  }

  private static BigDecimal microseconds(long nanos) {
    return BigDecimal.valueOf(nanos, 3);
  }
}
