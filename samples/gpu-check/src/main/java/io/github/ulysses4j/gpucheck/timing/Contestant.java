package io.github.ulysses4j.gpucheck.timing;

import io.github.ulysses4j.gpucheck.process.Conversation;
import io.github.ulysses4j.gpucheck.process.Conversation.Lost;
import io.github.ulysses4j.gpucheck.process.Json;
import io.github.ulysses4j.gpucheck.process.Machine;
import io.github.ulysses4j.gpucheck.process.Status;
import java.io.IOException;
import java.time.Duration;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * A variant of ours or a peer, in a process that lives from point to point. After a fault or a hang
 * it gets a new process, and after two on one kernel it sits out that kernel's other points.
 */
final class Contestant {
  private static final Duration START_LIMIT = Duration.ofMinutes(2);
  private static final int MOST_FAILURES = 2;

  /** Long enough for the JIT to compile the path of a call. */
  private static final double FIRST_WARM_SECONDS = 1.5;

  private static final double WARM_SECONDS = 0.02;

  final String name;
  final List<String> command;
  private final @Nullable Variant variant;
  private final Pattern points;
  private final Machine machine;
  private final Map<String, Integer> failures = new HashMap<>();
  private final Set<Point.Kind> warmed = EnumSet.noneOf(Point.Kind.class);
  private @Nullable Conversation process;
  private @Nullable Lost neverStarted;
  private boolean ready;
  private String version = "";

  Contestant(
      String name,
      List<String> command,
      @Nullable Variant variant,
      Pattern points,
      Machine machine) {
    this.name = name;
    this.command = command;
    this.variant = variant;
    this.points = points;
    this.machine = machine;
  }

  static Contestant ours(Variant variant, Machine machine) {
    List<String> command = variant.jvm().command(TimingMain.class);
    return new Contestant(variant.name(), command, variant, variant.points(), machine);
  }

  static Contestant peer(String name, List<String> command, String points, Machine machine) {
    return new Contestant(name, command, null, Pattern.compile(points), machine);
  }

  boolean isOurs() {
    return variant != null;
  }

  boolean takes(Point point) {
    return points.matcher(point.name()).find();
  }

  /** PyTorch finds its own libraries, so a peer gets no variables. */
  Map<String, String> environment() {
    return isOurs() ? machine.environment() : Map.of();
  }

  /** Returns the build that its process has named, if one has started. */
  Optional<String> version() {
    return Optional.of("The peer %s is %s.".formatted(name, version))
        .filter(_ -> !version.isEmpty());
  }

  /** Starts its process without waiting for it, so that many can start at once. */
  void start() {
    try {
      if (process == null && neverStarted == null) {
        process = new Conversation(machine.children(), "timing." + name, command, environment());
      }
    } catch (Lost e) {
      neverStarted = e;
    }
  }

  /** Waits until its process has started, so that this disturbs nobody's timing. */
  void awaitReady() throws IOException, InterruptedException {
    start();
    try {
      if (process != null && !ready) {
        version = process.next(START_LIMIT).path("ready").asText();
        ready = true;
      }
    } catch (Lost e) {
      neverStarted = e;
      stop();
    }
  }

  /** Takes one turn at a point. */
  Measurement measure(Point point, boolean checks, Duration limit)
      throws IOException, InterruptedException {
    if (failures.getOrDefault(point.kernelKey(), 0) >= MOST_FAILURES) {
      return missing(Status.FAILED, "It was left out, after failing twice on this kernel.");
    }
    try {
      Answer answer = ask(point, checks, limit);
      if (!answer.refusal().isEmpty()) {
        return missing(Status.FAILED, answer.refusal());
      }
      boolean named = point.kind() == Point.Kind.FORWARD || point.kind() == Point.Kind.BACKWARD;
      if (named
          && variant != null
          && !variant.kernel().isEmpty()
          && !variant.kernel().equals(answer.kernel())) {
        return missing(
            Status.FAILED,
            "It ran on %s, and not on %s.".formatted(answer.kernel(), variant.kernel()));
      }
      return Measurement.of(name, isOurs(), answer);
    } catch (Lost e) {
      failures.merge(point.kernelKey(), 1, Integer::sum);
      stop();
      return missing(e.status(), e.getMessage());
    }
  }

  private Answer ask(Point point, boolean checks, Duration limit)
      throws Lost, IOException, InterruptedException {
    boolean trains = point.kind() == Point.Kind.TRAIN;
    if (trains && variant != null) {
      return new Training(point, machine).timeOurs(variant, limit);
    }
    awaitReady();
    Conversation running = process;
    if (running == null) {
      throw Objects.requireNonNull(neverStarted);
    }
    double warmSeconds = warmed.add(point.kind()) ? FIRST_WARM_SECONDS : WARM_SECONDS;
    String model = trains ? new Training(point, machine).writeConfig().toString() : "";
    var request =
        new Request(
            point.kind(), point.problem(machine.emulator()), checks, warmSeconds, false, model);
    return Json.MAPPER.convertValue(running.ask(request, limit), Answer.class);
  }

  /** A peer is only a yardstick: the machine need not have it, and it may refuse a problem. */
  Measurement missing(Status status, @Nullable String reason) {
    return Measurement.missing(
        name, isOurs(), isOurs() ? status : Status.SKIPPED, String.valueOf(reason));
  }

  void stop() throws InterruptedException {
    if (process != null) {
      process.stop();
    }
    process = null;
    ready = false;
    warmed.clear();
  }
}
