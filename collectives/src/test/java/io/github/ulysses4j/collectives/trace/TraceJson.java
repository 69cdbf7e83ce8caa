package io.github.ulysses4j.collectives.trace;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import io.github.ulysses4j.collectives.Trace;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A trace file, read back as a viewer would. */
public record TraceJson(List<Event> events) {
  /** The fields of {@code args} are among the others, as {@code args.name}. */
  public record Event(Map<String, String> fields) {
    String get(String field) {
      return fields.getOrDefault(field, "");
    }

    public String name() {
      return get("name");
    }

    long start() {
      return new BigDecimal(get("ts")).movePointRight(3).longValueExact();
    }

    long nanos() {
      return new BigDecimal(get("dur")).movePointRight(3).longValueExact();
    }

    long end() {
      return start() + nanos();
    }

    long number(String argument) {
      return Long.parseLong(get("args." + argument));
    }
  }

  static void write(Trace trace, Path file) {
    try {
      trace.write(file);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** It also checks that every event lies in a named lane, from time 0 on, and that they nest. */
  public static TraceJson read(Path file) throws IOException {
    var events = new ArrayList<Event>();
    try (JsonParser json = new JsonFactory().createParser(file.toFile())) {
      while (json.nextToken() != JsonToken.START_ARRAY) {
        assertThat(json.currentToken()).isNotNull();
      }
      assertThat(json.currentName()).isEqualTo("traceEvents");
      while (json.nextToken() == JsonToken.START_OBJECT) {
        var fields = new HashMap<String, String>();
        readFields(json, "", fields);
        events.add(new Event(fields));
      }
      assertThat(json.nextToken()).isEqualTo(JsonToken.END_OBJECT);
      assertThat(json.nextToken()).isNull();
    }
    var trace = new TraceJson(events);
    trace.checkTracks();
    return trace;
  }

  List<Event> of(int rank, String phase) {
    return events.stream()
        .filter(event -> event.get("pid").equals("" + rank) && event.get("ph").equals(phase))
        .toList();
  }

  Event process(int rank) {
    return of(rank, "M").stream().filter(e -> e.name().equals("process_name")).findAny().get();
  }

  public List<Event> track(int rank, String title) {
    return of(rank, "M").stream()
        .filter(event -> event.get("args.name").equals(title))
        .flatMap(track -> of(rank, "X").stream().filter(e -> e.get("tid").equals(track.get("tid"))))
        .toList();
  }

  /** Returns the rank's time in all waits of one reason. */
  long waited(int rank, String reason) {
    return of(rank, "X").stream()
        .filter(event -> event.get("cat").equals("waiting") && event.name().equals(reason))
        .mapToLong(Event::nanos)
        .sum();
  }

  private void checkTracks() {
    Map<String, Deque<Event>> open = new HashMap<>();
    for (Event event : events) {
      String track = event.get("pid") + "/" + event.get("tid");
      if (event.name().equals("thread_name")) {
        open.put(track, new ArrayDeque<>());
      } else if (event.get("ph").equals("X")) {
        assertThat(open).containsKey(track);
        assertThat(Math.min(event.start(), event.nanos())).isNotNegative();
        Deque<Event> outer = open.get(track);
        while (!outer.isEmpty() && outer.peek().end() <= event.start()) {
          outer.pop();
        }
        if (!outer.isEmpty()) {
          assertThat(event.get("cat")).isEqualTo("compute");
          assertThat(event.start()).isGreaterThanOrEqualTo(outer.peek().start());
          assertThat(event.end()).isLessThanOrEqualTo(outer.peek().end());
        }
        outer.push(event);
      }
    }
  }

  private static void readFields(JsonParser json, String prefix, Map<String, String> fields)
      throws IOException {
    while (json.nextToken() == JsonToken.FIELD_NAME) {
      String name = prefix + json.currentName();
      if (json.nextToken() == JsonToken.START_OBJECT) {
        readFields(json, name + ".", fields);
      } else {
        fields.put(name, json.getText());
      }
    }
  }
}
