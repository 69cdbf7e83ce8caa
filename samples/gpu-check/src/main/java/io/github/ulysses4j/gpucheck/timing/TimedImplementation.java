package io.github.ulysses4j.gpucheck.timing;

import io.github.ulysses4j.gpucheck.process.ChildJson;
import io.github.ulysses4j.gpucheck.process.GpuMachine;
import io.github.ulysses4j.gpucheck.process.JsonLineProcess;
import io.github.ulysses4j.gpucheck.process.JsonLineProcess.Failure;
import io.github.ulysses4j.gpucheck.process.Status;
import io.github.ulysses4j.gpucheck.workload.ResultCheck;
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
 * One implementation to time: a variant of our kernels, or a PyTorch peer. One process serves all
 * its points. After a fault or a hang the process is restarted, and after two such failures on one
 * kernel, that kernel's remaining points are left out. A peer that has timed out three times is
 * left out altogether, so that it cannot use up the others' time.
 */
final class TimedImplementation {
  private static final Duration START_LIMIT = Duration.ofMinutes(2);
  private static final int MAX_FAILURES = 2;
  private static final int MAX_PEER_TIMEOUTS = 3;

  /** Long enough for the JIT to compile the path of a call. */
  private static final double FIRST_WARM_SECONDS = 1.5;

  private static final double WARM_SECONDS = 0.02;

  /** Two bf16 results of one problem differ by far less, and those of two problems by far more. */
  private static final double PROBE_TOLERANCE = 0.05;

  final String name;
  final List<String> command;
  private final @Nullable KernelVariant variant;
  private final Pattern points;
  private final GpuMachine machine;
  private final Map<String, Integer> failures = new HashMap<>();
  private final Set<TimingPoint.Kind> warmed = EnumSet.noneOf(TimingPoint.Kind.class);
  private @Nullable JsonLineProcess process;
  private @Nullable Failure startFailure;
  private boolean ready;
  private int timeouts;
  private String version = "";
  private List<Double> probe = List.of();

  TimedImplementation(
      String name,
      List<String> command,
      @Nullable KernelVariant variant,
      Pattern points,
      GpuMachine machine) {
    this.name = name;
    this.command = command;
    this.variant = variant;
    this.points = points;
    this.machine = machine;
  }

  static TimedImplementation ours(KernelVariant variant, GpuMachine machine) {
    List<String> command = variant.jvm().command(TimingMain.class);
    return new TimedImplementation(variant.name(), command, variant, variant.points(), machine);
  }

  static TimedImplementation peer(
      String name, List<String> command, String points, GpuMachine machine) {
    return new TimedImplementation(name, command, null, Pattern.compile(points), machine);
  }

  boolean isOurs() {
    return variant != null;
  }

  boolean supports(TimingPoint point) {
    return points.matcher(point.name()).find();
  }

  /** PyTorch finds its own libraries, so a peer gets no variables. */
  Map<String, String> environment() {
    return isOurs() ? machine.environment() : Map.of();
  }

  /** Returns a note of a peer's version, once its process has started. jmh/record.py reads it. */
  Optional<String> version() {
    return Optional.of("The peer %s is %s.".formatted(name, version))
        .filter(_ -> !isOurs() && !version.isEmpty());
  }

  /** Starts the process without waiting for it, so that several can start in parallel. */
  void start() {
    try {
      if (process == null && startFailure == null) {
        process = new JsonLineProcess(machine.children(), "timing." + name, command, environment());
      }
    } catch (Failure e) {
      startFailure = e;
    }
  }

  /** Waits until the process is ready, so that its start-up does not disturb a timing. */
  void awaitReady() throws IOException, InterruptedException {
    start();
    try {
      if (process != null && !ready) {
        version = ChildJson.get(process.next(START_LIMIT), "ready").toString();
        ready = true;
      }
    } catch (Failure e) {
      startFailure = e;
      stop();
    }
  }

  /** Times one round of a point. With {@code checks}, it also checks the result. */
  Measurement measure(TimingPoint point, boolean checks, Duration limit)
      throws IOException, InterruptedException {
    probe = List.of();
    if (failures.getOrDefault(point.kernelKey(), 0) >= MAX_FAILURES) {
      return missing(Status.FAILED, "It was left out, after failing twice on this kernel.");
    }
    if (!isOurs() && timeouts >= MAX_PEER_TIMEOUTS) {
      return missing(Status.TIMED_OUT, "It was left out, after timing out three times.");
    }
    try {
      TimingResponse response = request(point, checks, limit);
      if (!response.refusal().isEmpty()) {
        return missing(Status.FAILED, response.refusal());
      }
      boolean attention =
          point.kind() == TimingPoint.Kind.FORWARD || point.kind() == TimingPoint.Kind.BACKWARD;
      String expected = attention && variant != null ? variant.kernel() : "";
      if (!expected.isEmpty() && !expected.equals(response.kernel())) {
        return missing(
            Status.FAILED, "It ran on %s, and not on %s.".formatted(response.kernel(), expected));
      }
      probe = response.probe();
      return new Measurement(
          name,
          isOurs(),
          Status.PASSED,
          response.kernel(),
          response.seconds(),
          response.hostSeconds());
    } catch (Failure e) {
      failures.merge(point.kernelKey(), 1, Integer::sum);
      timeouts += e.status == Status.TIMED_OUT ? 1 : 0;
      stop();
      return missing(e.status, e.getMessage());
    }
  }

  private TimingResponse request(TimingPoint point, boolean checks, Duration limit)
      throws Failure, IOException, InterruptedException {
    boolean trains = point.kind() == TimingPoint.Kind.TRAIN;
    if (trains && variant != null) {
      return new TrainingStepTimer(point, machine).timeOurs(variant, limit);
    }
    awaitReady();
    JsonLineProcess running = process;
    if (running == null) {
      throw Objects.requireNonNull(startFailure);
    }
    double warmSeconds = warmed.add(point.kind()) ? FIRST_WARM_SECONDS : WARM_SECONDS;
    String model = trains ? new TrainingStepTimer(point, machine).writeConfig().toString() : "";
    var request =
        new TimingRequest(
            point.kind(), point.problem(machine.emulator()), checks, warmSeconds, false, model);
    return ChildJson.toRecord(TimingResponse.class, running.request(request, limit));
  }

  /** Compares the probes of the latest rounds. It is true if either round has no probe. */
  boolean agreesWith(TimedImplementation reference) {
    double[] found = probe.stream().mapToDouble(x -> x).toArray();
    double[] expected = reference.probe.stream().mapToDouble(x -> x).toArray();
    return found.length == 0
        || expected.length == 0
        || (found.length == expected.length
            && ResultCheck.distance(found, expected)
                <= PROBE_TOLERANCE * ResultCheck.norm(expected));
  }

  /** Returns a result with no time. A peer is optional, so its failure counts as a skip. */
  Measurement missing(Status status, @Nullable String reason) {
    Status reported = isOurs() ? status : Status.SKIPPED;
    return new Measurement(name, isOurs(), reported, String.valueOf(reason), List.of(), 0);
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
