package io.github.ulysses4j.collectives.trace;

import static io.github.ulysses4j.collectives.Fixtures.failureOf;
import static io.github.ulysses4j.collectives.Fixtures.vector;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Fixtures;
import io.github.ulysses4j.collectives.GpuFixture;
import io.github.ulysses4j.collectives.GpuTransport;
import io.github.ulysses4j.collectives.Handle;
import io.github.ulysses4j.collectives.MemoryLinks;
import io.github.ulysses4j.collectives.Meter;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.collectives.Span;
import io.github.ulysses4j.collectives.Trace;
import io.github.ulysses4j.collectives.Worlds;
import io.github.ulysses4j.collectives.trace.TraceJson.Event;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.LongSupplier;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(60)
class TraceTest {
  private static final Worlds THREADS =
      new Worlds((ranks, timeout) -> Ranks.of(ranks).withTimeout(timeout).connect());
  private static final long PAUSE_NANOS = 20_000_000;

  @RegisterExtension final GpuFixture gpus = new GpuFixture();
  @TempDir Path folder;
  private Path file;

  @BeforeEach
  void nameFile() {
    file = folder.resolve("trace.json");
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 3})
  void agreesWithTheMeterToTheNanosecond(int ranks) throws IOException {
    checkAgainstMeter(THREADS, ranks);
  }

  @Test
  void agreesWithTheMeterOverALink() throws IOException {
    checkAgainstMeter(new Worlds(MemoryLinks.unbuffered()::connect, false), 3);
  }

  @ParameterizedTest
  @EnumSource
  @NeedsGpu(devices = 2, nccl = true)
  void agreesWithTheMeterOnGpus(GpuTransport transport) throws IOException {
    var worlds = new Worlds((ranks, timeout) -> transport.connect(gpus.openEach(ranks), timeout));
    TraceJson trace = checkAgainstMeter(worlds, 2);
    assertThat(trace.process(1).get("args.name")).isEqualTo("rank 1 on cuda:1");
    assertThat(trace.track(0, "waiting")).isNotEmpty();
  }

  /** The emulator starts no work until it is waited for, so the host's times would be early. */
  @Test
  @NeedsGpu(devices = 2, nccl = true, emulator = true)
  void aGpusEventsHaveItsTimesAndCostNoWaitOrAllocation() throws IOException {
    try (var world = Communicator.alone(gpus.open(0));
        var arena = TensorArena.on(world.device());
        var trace = Trace.start(world)) {
      Tensor values = vector(arena, 100);
      world.allReduce(values).await();
      world.device().synchronize();
      List<Long> before = List.of(Emulator.counter("hostWaits"), Emulator.counter("allocations"));
      try (var _ = world.span("queued")) {
        values.fill(1);
      }
      pause();
      for (int step = 0; step < 100; step++) {
        try (var _ = world.span("step")) {
          world.allReduce(values).await();
        }
      }
      assertThat(world.meter().computeNanos()).isPositive();
      assertThat(List.of(Emulator.counter("hostWaits"), Emulator.counter("allocations")))
          .isEqualTo(before);
      trace.write(file);
    }
    TraceJson trace = TraceJson.read(file);
    assertThat(trace.track(0, "compute")).hasSize(101);
    assertThat(trace.track(0, "compute").getFirst().start())
        .isGreaterThan(trace.track(0, "communication").getFirst().end() + PAUSE_NANOS);
  }

  @Test
  void theWaitForALateRankIsIdleAndNotCompute() throws IOException {
    var early = new AtomicReference<Thread>();
    THREADS.run(
        2,
        (world, arena) -> {
          Tensor values = vector(arena, 10);
          try (var trace = Trace.start(world)) {
            try (var _ = world.span("step")) {
              if (world.rank() == 0) {
                Handle sum = world.allReduce(values);
                early.set(Thread.currentThread());
                sum.await();
              } else {
                Fixtures.waitUntil(() -> early.get() != null && Fixtures.isWaiting(early.get()));
                Fixtures.waitUntil(() -> isSomeCommunicationThreadWaitingForAPeer());
                pause();
                world.allReduce(values).await();
              }
            }
            TraceJson.write(trace, file);
          }
        });
    TraceJson trace = TraceJson.read(file);
    Event idle = trace.track(0, "waiting").getFirst();
    assertThat(List.of(idle.name(), idle.get("args.call"))).containsExactly("idle", "allReduce");
    assertThat(idle.nanos()).isGreaterThanOrEqualTo(PAUSE_NANOS);
    assertThat(trace.track(0, "communication").getFirst().end())
        .isGreaterThan(trace.track(1, "communication").getFirst().start());
  }

  @Test
  void eachMeterCountsNestedSpansOnce() throws IOException {
    try (var world = Communicator.alone(Device.cpu());
        var group = world.split(0, 0);
        var sibling = world.split(0, 0);
        var trace = Trace.start(group)) {
      Span outer = group.span("outer");
      group.span("inner").close();
      Span leftOpen = sibling.span("left open \"é\n\ud800");
      outer.close();
      leftOpen.close();
      outer.close();
      try (var _ = world.span("unfinished")) {
        trace.write(file);
        List<Event> spans = TraceJson.read(file).track(0, "compute");
        assertThat(spans)
            .extracting(Event::name)
            .containsExactly("outer", "inner", "left open \"é\n?");
        assertThat(world.meter().computeNanos()).isEqualTo(spans.getFirst().nanos());
        assertThat(group.meter().computeNanos()).isEqualTo(spans.getFirst().nanos());
        assertThat(sibling.meter().computeNanos()).isEqualTo(spans.getLast().nanos());
      }
    }
  }

  @Test
  void keepsTheFirstEventsAndSaysHowManyItDropped() throws IOException {
    THREADS.run(
        3,
        (world, _) -> {
          try (var trace = Trace.start(world, 6000)) {
            for (int i = 0; i < 3500 * world.rank(); i++) {
              world.span("span " + i).close();
            }
            TraceJson.write(trace, file);
          }
        });
    TraceJson trace = TraceJson.read(file);
    assertThat(trace.track(0, "compute")).isEmpty();
    assertThat(trace.track(1, "compute")).hasSize(3500);
    assertThat(trace.process(1).number("droppedEvents")).isZero();
    assertThat(trace.of(1, "i")).isEmpty();
    assertThat(trace.track(2, "compute")).hasSize(6000).anyMatch(e -> e.name().equals("span 0"));
    assertThat(trace.process(2).number("droppedEvents")).isEqualTo(1000);
    assertThat(trace.of(2, "i"))
        .extracting(Event::name)
        .containsExactly("1000 later events dropped");
  }

  @Test
  void alignsClocksThatAreDaysApart() throws IOException {
    long moment = System.nanoTime();
    long[] skews = {Duration.ofDays(3).toNanos(), -Duration.ofDays(400).toNanos(), 0};
    THREADS.run(
        4,
        (world, _) -> {
          long skew = skews[world.rank() % 3];
          LongSupplier clock = () -> System.nanoTime() + skew;
          long started = moment + skew - Duration.ofHours(world.rank() + 1).toNanos();
          var buffer = new TraceBuffer(world.rank(), started, 1);
          buffer.add(
              new TraceEvent(
                  TraceEvent.Kind.COMPUTE,
                  "together",
                  0,
                  0,
                  0,
                  false,
                  moment + skew,
                  moment + skew + 5,
                  0));
          try {
            TraceFile.write(world, buffer, 0, clock, file);
          } catch (IOException e) {
            throw new UncheckedIOException(e);
          }
        });
    TraceJson trace = TraceJson.read(file);
    long expected = Duration.ofHours(4).toNanos();
    for (int rank = 0; rank < 4; rank++) {
      long uncertainty = trace.process(rank).number("clockUncertaintyNanos");
      assertThat(uncertainty).isLessThan(Duration.ofMinutes(1).toNanos());
      assertThat(Math.abs(trace.track(rank, "compute").getFirst().start() - expected))
          .isLessThanOrEqualTo(rank % 3 == 0 ? 0 : uncertainty);
    }
  }

  @Test
  void aligningClocksSendsEachPeerOneSmallMessage() {
    THREADS.run(
        8,
        (world, _) -> {
          ClockAlignment.align(world, System::nanoTime, 0);
          // One all-gather of 264 bytes for each peer, and a few numbers to or from rank 0.
          assertThat(world.meter().auxiliaryBytesSent()).isLessThan(7 * 400);
        });
  }

  @Test
  void everyRankLearnsThatTheFileCannotBeWrittenAndGoesOn() {
    THREADS.run(
        3,
        (world, _) -> {
          try (var trace = Trace.start(world)) {
            assertThatThrownBy(() -> trace.write(folder.resolve("absent/trace.json")))
                .isInstanceOf(IOException.class)
                .hasMessageContainingAll("absent/trace.json", "Check that its folder exists");
          }
          world.barrier().await();
        });
    assertThat(folder).isEmptyDirectory();
  }

  @Test
  void aRankThatFailsInTheGatherLeavesTheOldFile() throws IOException {
    Files.writeString(file, "old");
    THREADS.run(
        2,
        (world, _) -> {
          try (var trace = Trace.start(world)) {
            if (world.rank() == 0) {
              assertThat(failureOf(() -> TraceJson.write(trace, file)))
                  .hasMessageContaining("lost");
            } else {
              world.agree("Trace.write");
              ClockAlignment.align(world, System::nanoTime, 0);
              TraceFile.sendToRankZero(world, "{}");
              world.abort(new IllegalStateException("lost"));
            }
          }
        });
    assertThat(folder.toFile().list()).containsExactly("trace.json");
    assertThat(file).hasContent("old");
  }

  @Test
  void refusesMisuse() throws IOException {
    var world = Communicator.alone(Device.cpu());
    try (world) {
      assertThatThrownBy(() -> Trace.start(world, 0)).hasMessageContaining("at least 1");
      try (var _ = Trace.start(world)) {
        assertThatThrownBy(() -> Trace.start(world)).hasMessageContaining("traced already");
      }
      try (var trace = Trace.start(world)) {
        trace.write(file);
        assertThatThrownBy(() -> trace.write(file)).hasMessageContaining("written or closed");
      }
    }
    assertThatThrownBy(() -> world.span("late")).hasMessageContaining("is closed");
  }

  private TraceJson checkAgainstMeter(Worlds worlds, int ranks) throws IOException {
    var meters = new Meter[ranks];
    worlds.run(
        ranks,
        (world, arena) -> {
          Tensor values = vector(arena, 600);
          try (var group = world.split(0, -world.rank())) {
            world.span("before").close();
            world.synchronize();
            world.device().synchronize();
            Meter before = world.meter();
            try (var trace = Trace.start(world)) {
              try (var _ = world.span("step")) {
                Handle sum = group.allReduce(values);
                group.span("kernel").close();
                sum.await();
                world.broadcast(values, 0).await();
              }
              world.barrier().await();
              world.device().synchronize();
              meters[world.rank()] = world.meter().since(before);
              TraceJson.write(trace, world.rank() == 0 ? file : folder.resolve("unused"));
              assertThat(world.meter().since(before).bytesSent())
                  .isEqualTo(meters[world.rank()].bytesSent());
            }
          }
        });
    assertThat(folder.toFile().list()).containsExactly("trace.json");
    TraceJson trace = TraceJson.read(file);
    for (int rank = 0; rank < ranks; rank++) {
      Meter meter = meters[rank];
      List<Event> calls = trace.track(rank, "communication");
      List<Event> spans = trace.track(rank, "compute");
      assertThat(trace.process(rank).get("args.name")).startsWith("rank " + rank + " on ");
      assertThat(spans).extracting(Event::name).containsExactly("step", "kernel");
      assertThat(calls)
          .extracting(Event::name)
          .containsExactly("allReduce", "broadcast", "barrier");
      assertThat(calls.getFirst().number("bytesSent")).isEqualTo(4800L * (ranks - 1) / ranks);
      assertThat(calls.stream().mapToLong(call -> call.number("bytesSent")).sum())
          .isEqualTo(meter.bytesSent());
      assertThat(trace.waited(rank, "idle")).isEqualTo(meter.idleNanos());
      assertThat(trace.waited(rank, "transfer")).isEqualTo(meter.communicationNanos());
      long waitedInStep =
          trace.track(rank, "waiting").stream()
              .filter(wait -> !wait.get("args.call").equals("barrier"))
              .mapToLong(Event::nanos)
              .sum();
      assertThat(meter.computeNanos()).isEqualTo(spans.getFirst().nanos() - waitedInStep);
    }
    return trace;
  }

  /** An idle communication thread waits without a timeout. */
  private static boolean isSomeCommunicationThreadWaitingForAPeer() {
    return Thread.getAllStackTraces().keySet().stream()
        .anyMatch(
            thread ->
                thread.getName().equals("ulysses4j-communication-0")
                    && thread.getState() == Thread.State.TIMED_WAITING);
  }

  private static void pause() {
    long start = System.nanoTime();
    Fixtures.waitUntil(() -> System.nanoTime() - start > PAUSE_NANOS);
  }
}
