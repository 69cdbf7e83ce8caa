package io.github.ulysses4j.collectives.trace;

import static io.github.ulysses4j.collectives.Fixtures.vector;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.GpuFixture;
import io.github.ulysses4j.collectives.Meter;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.TensorArena;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.TimeUnit;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordingFile;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(120)
class FlightRecorderTest {
  @RegisterExtension final GpuFixture gpus = new GpuFixture();
  @TempDir Path folder;

  @Test
  void recordsWhatTheMeterCountsWithNoTrace() throws IOException {
    for (RecordedEvent span : ofType(recordAndCheck(Ranks.of(2)), "Compute")) {
      assertThat(span.getBoolean("onGpu")).isFalse();
      assertThat(span.getDuration()).isPositive();
    }
  }

  @Test
  @NeedsGpu(devices = 2, nccl = true)
  void recordsTheTimesOfAGpu() throws IOException {
    List<CudaDevice> devices = gpus.openEach(2);
    List<RecordedEvent> events = recordAndCheck(Ranks.of(2).withDevices(devices::get).withNccl());
    assertThat(events).allMatch(event -> event.getBoolean("onGpu"));
  }

  @ParameterizedTest
  @ValueSource(strings = {"--limit-modules=java.base", "--add-modules=jdk.jfr"})
  void loadsNoEventClassUnlessTheRecorderRuns(String modules) throws Exception {
    Path log = folder.resolve("log");
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    String classPath = System.getProperty("java.class.path");
    Process child =
        new ProcessBuilder(
                java, modules, "-verbose:class", "-cp", classPath, Unrecorded.class.getName())
            .redirectErrorStream(true)
            .redirectOutput(log.toFile())
            .start();
    try {
      assertThat(child.waitFor(100, TimeUnit.SECONDS)).isTrue();
    } finally {
      child.destroyForcibly();
    }
    List<String> lines = Files.readAllLines(log);
    assertThat(child.exitValue())
        .as("%s", lines.stream().filter(l -> !l.startsWith("[")).toList())
        .isZero();
    assertThat(lines).anyMatch(line -> line.contains(" " + JfrGate.class.getName() + " "));
    assertThat(lines.stream().filter(line -> line.matches(".* \\S*(jdk\\.jfr\\.|JfrEvents).*")))
        .allMatch(line -> line.contains("jdk.jfr.FlightRecorder "));
  }

  private List<RecordedEvent> recordAndCheck(Ranks ranks) throws IOException {
    Path file = folder.resolve("ranks.jfr");
    List<Meter> meters;
    Instant start = Instant.now();
    try (var recording = new Recording()) {
      List.of("Compute", "Communication", "Wait")
          .forEach(type -> recording.enable("ulysses4j." + type));
      recording.start();
      meters = ranks.call(Unrecorded::step);
      recording.stop();
      recording.dump(file);
    }
    List<RecordedEvent> events =
        RecordingFile.readAllEvents(file).stream()
            .filter(event -> event.getEventType().getName().startsWith("ulysses4j."))
            .toList();
    for (RecordedEvent event : events) {
      assertThat(Instant.EPOCH.plusNanos(event.getLong("startEpochNanos")))
          .isBetween(start.minusSeconds(60), Instant.now().plusSeconds(60));
    }
    for (int rank = 0; rank < meters.size(); rank++) {
      int me = rank;
      List<RecordedEvent> mine = events.stream().filter(e -> e.getInt("rank") == me).toList();
      Meter meter = meters.get(rank);
      assertThat(ofType(mine, "Compute"))
          .extracting(event -> event.getString("name"))
          .containsExactly("kernel");
      assertThat(total(mine, "Compute", "elapsed")).isEqualTo(meter.computeNanos());
      assertThat(ofType(mine, "Communication"))
          .extracting(event -> event.getString("name") + " " + event.getLong("bytesSent"))
          .containsExactly("allReduce 400");
      assertThat(total(mine, "Wait", "idle")).isEqualTo(meter.idleNanos());
      assertThat(total(mine, "Wait", "transfer")).isEqualTo(meter.communicationNanos());
    }
    assertThat(ofType(events, "Wait")).isNotEmpty();
    return events;
  }

  private static List<RecordedEvent> ofType(List<RecordedEvent> events, String type) {
    return events.stream()
        .filter(event -> event.getEventType().getName().equals("ulysses4j." + type))
        .toList();
  }

  private static long total(List<RecordedEvent> events, String type, String field) {
    return ofType(events, type).stream()
        .map(event -> event.getDuration(field))
        .mapToLong(Duration::toNanos)
        .sum();
  }

  /** A program that knows nothing of Flight Recorder. */
  static final class Unrecorded {
    private Unrecorded() {}

    public static void main(String[] args) {
      Ranks.call(2, Unrecorded::step);
    }

    static Meter step(Communicator world) {
      try (var arena = TensorArena.on(world.device())) {
        var values = vector(arena, 100);
        try (var _ = world.span("kernel")) {
          values.fill(1);
        }
        world.allReduce(values).await();
        world.device().synchronize();
        return world.meter();
      }
    }
  }
}
