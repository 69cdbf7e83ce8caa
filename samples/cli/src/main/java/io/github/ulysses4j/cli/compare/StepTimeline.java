package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.transformer.JsonObject;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/**
 * When each rank computed, communicated and waited during one step.
 *
 * @param events each rank's in order of their start, with an outer span before those inside it
 * @param dropped how many later events the trace had no room for
 */
record StepTimeline(List<Event> events, long dropped) {
  /**
   * One interval of a rank's time, in microseconds.
   *
   * @param kind {@code compute}, {@code communication}, or a wait: {@code transfer} or {@code idle}
   * @param name the name of the span, or of the collective call that was made or awaited
   * @param bytes what a call sent to other ranks
   */
  record Event(long rank, String kind, String name, double start, double duration, long bytes) {
    boolean isCompute() {
      return kind.equals("compute");
    }

    double end() {
      return start + duration;
    }
  }

  /** Reads a trace in Chrome's format, as the library writes it. */
  static StepTimeline of(JsonObject trace) {
    var events = new ArrayList<Event>();
    long dropped = 0;
    for (Object each : trace.list("traceEvents")) {
      var event = new JsonObject("the trace", (Map<?, ?>) each);
      if (event.text("ph").equals("X")) {
        events.add(eventOf(event));
      } else if (event.text("name").equals("process_name")) {
        dropped += count(event.object("args"), "droppedEvents");
      }
    }
    return new StepTimeline(List.copyOf(events), dropped);
  }

  private static Event eventOf(JsonObject event) {
    JsonObject arguments = event.object("args");
    boolean isWait = event.text("cat").equals("waiting");
    return new Event(
        count(event, "pid"),
        event.text(isWait ? "name" : "cat"),
        isWait ? arguments.text("call") : event.text("name"),
        event.number("ts"),
        event.number("dur"),
        arguments.has("bytesSent") ? count(arguments, "bytesSent") : 0);
  }

  private static long count(JsonObject object, String field) {
    return object.integer(field, 0, Long.MAX_VALUE);
  }

  /**
   * Returns the events from the first compute span to the last, timed from the first one's start.
   * That drops the data loading and the barriers around the step.
   */
  StepTimeline cropped() {
    List<Event> spans = events.stream().filter(Event::isCompute).toList();
    double first = spans.stream().mapToDouble(Event::start).min().orElse(0);
    double last = spans.stream().mapToDouble(Event::end).max().orElse(Double.MAX_VALUE);
    var kept = new ArrayList<Event>();
    for (Event event : events) {
      double start = Math.max(event.start(), first);
      double end = Math.min(event.end(), last);
      if (end > start) {
        kept.add(
            new Event(
                event.rank(),
                event.kind(),
                event.name(),
                start - first,
                end - start,
                event.bytes()));
      }
    }
    return new StepTimeline(List.copyOf(kept), dropped);
  }

  /** Returns each event as an array of its components, which keeps the page small. */
  List<List<Object>> eventsAsArrays() {
    return events.stream()
        .map(
            event ->
                List.<Object>of(
                    event.rank(),
                    event.kind(),
                    event.name(),
                    tenths(event.start()),
                    tenths(event.duration()),
                    event.bytes()))
        .toList();
  }

  private static double tenths(double microseconds) {
    return Math.rint(microseconds * 10) / 10;
  }
}
