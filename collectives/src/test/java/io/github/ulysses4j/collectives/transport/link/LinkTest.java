package io.github.ulysses4j.collectives.transport.link;

import static io.github.ulysses4j.collectives.Fixtures.assertNumbered;
import static io.github.ulysses4j.collectives.Fixtures.failureOf;
import static io.github.ulysses4j.collectives.Fixtures.numbered;
import static io.github.ulysses4j.collectives.Fixtures.strided;
import static io.github.ulysses4j.collectives.Fixtures.vector;
import static io.github.ulysses4j.collectives.Fixtures.waitFor;
import static io.github.ulysses4j.collectives.Fixtures.waitUntil;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Fixtures;
import io.github.ulysses4j.collectives.Handle;
import io.github.ulysses4j.collectives.Link;
import io.github.ulysses4j.collectives.MemoryLinks;
import io.github.ulysses4j.collectives.Processes;
import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.collectives.Worlds;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BiFunction;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What a world over a link does beyond the contract. */
@Timeout(60)
class LinkTest {
  private static final CompletionStage<?> NOW = CompletableFuture.completedFuture(true);
  private static final Duration SHORT = Duration.ofMillis(500);

  private final Worlds worlds = new Worlds(MemoryLinks.unbuffered()::connect);

  /** Rows of 40,001 floats are sent as runs; the other layouts are packed, across many slots. */
  @ParameterizedTest
  @CsvSource({
    "dense, runs",
    "runs, runs",
    "runs, packed",
    "packed, runs",
    "packed, heap",
    "heap, dense"
  })
  void anyLayoutMeetsAnyOtherWithinBoundedScratch(String sent, String received) {
    worlds.run(
        2,
        (world, arena) -> {
          String layout = world.rank() == 0 ? sent : received;
          Tensor view =
              switch (layout) {
                case "dense" -> arena.allocate(DType.F32, 5, 4, 40_001);
                case "runs" ->
                    arena.allocate(DType.F32, 4, 5, 40_003).slice(2, 1, 40_001).transpose(0, 1);
                case "packed" -> arena.allocate(DType.F32, 5, 40_001, 4).transpose(1, 2);
                default -> Tensor.wrap(new float[20 * 40_001], 5, 4, 40_001);
              };
          numbered(view, world.rank());
          world.device().memory().resetPeak();
          world.broadcast(view, 0).await();
          assertNumbered(view, 0);
          long scratch = world.device().memory().peakBytes() - world.device().memory().liveBytes();
          assertThat(scratch)
              .isEqualTo(layout.equals("dense") || layout.equals("runs") ? 0 : 2 << 20);
        });
  }

  @Test
  void closingOnAnInterruptedThreadFailsNobody() {
    worlds.run(
        2,
        (world, _) -> {
          world.barrier().await();
          Thread.currentThread().interrupt();
          world.close();
          assertThat(Thread.interrupted()).isTrue();
          world.checkHealthy();
        });
  }

  @Test
  void aLinkThatBlocksFailsItsWorldAndDoesNotHangIt() {
    var never = new CompletableFuture<Boolean>();
    var blocking =
        new Link() {
          @Override
          public int rank() {
            return 0;
          }

          @Override
          public int size() {
            return 2;
          }

          @Override
          public CompletionStage<?> send(int peer, MemorySegment bytes) {
            return NOW;
          }

          @Override
          public CompletionStage<?> receive(int peer, MemorySegment bytes) {
            return CompletableFuture.completedFuture(never.join());
          }
        };
    try (var device = Device.openCpu();
        var world = Processes.defaults().withTimeout(SHORT).connect(device, blocking)) {
      assertBlames(failureOf(() -> world.barrier().await()), 0, "must not wait for the peer");
    } finally {
      never.cancel(false);
    }
  }

  @Test
  void everyRankLearnsOfAnAbortWithoutMakingACall() {
    worlds.run(
        3,
        (world, _) -> {
          if (world.rank() == 2) {
            world.abort(new IllegalStateException("disk full"));
          }
          waitUntil(() -> hasFailed(world));
          assertBlames(failureOf(world::barrier), 2, "Rank 2 failed", "disk full");
        });
  }

  @Test
  void bothEndsOfAnExchangeSeeUnequalViews() {
    worlds.run(
        2,
        (world, arena) -> {
          var transfers =
              world.rank() == 0
                  ? new Transfers().send(1, strided(arena, 2, 3))
                  : new Transfers().receive(0, strided(arena, 3, 2));
          assertBlames(
              failureOf(() -> world.exchange(transfers).await()),
              0,
              "rank 0 sends f32[2, 3], but rank 1 receives it as f32[3, 2]");
        });
  }

  @ParameterizedTest
  @CsvSource({"false, 1", "true, 0"})
  void twoRanksThatWaitForEachOtherFailAtOnce(boolean barrier, int odd) {
    worlds.run(
        2,
        (world, arena) -> {
          var send = new Transfers().send(1 - world.rank(), vector(arena, 1));
          Runnable call =
              () -> (barrier && world.rank() == 1 ? world.barrier() : world.exchange(send)).await();
          assertBlames(failureOf(call), odd, "deadlock", "exchange");
        });
  }

  @Test
  void aRankThatLeavesIsNamedAtOnce() {
    worlds.run(
        3,
        (world, _) -> {
          if (world.rank() != 1) {
            assertBlames(failureOf(() -> world.barrier().await()), 1, "Rank 1 returned or closed");
          }
        });
  }

  @Test
  void aPeerMayComputeForLongerThanTheTimeoutAndThatIsIdleTime() {
    worlds.run(
        2,
        SHORT,
        (world, arena) -> {
          if (world.rank() == 1) {
            for (int item = 0; item < 24; item++) {
              world
                  .device()
                  .workers()
                  .forEach(1, _ -> _ -> LockSupport.parkNanos(SHORT.toNanos() / 10));
            }
          }
          Tensor values = vector(arena, 4).fill(1);
          world.allReduce(values).await();
          assertThat(values.toFloatArray()).containsOnly(2);
          if (world.rank() == 0) {
            assertThat(world.meter().idleNanos()).isGreaterThan(world.meter().communicationNanos());
          }
        });
  }

  @Test
  void aSilentRankIsNamedByThoseThatItOnlyHoldsUp() {
    var never = new CompletableFuture<Boolean>();
    var failed = new CountDownLatch(2);
    var links = MemoryLinks.buffered().withGate((from, _, _) -> from == 2 ? never : NOW);
    new Worlds(links::connect)
        .run(
            3,
            SHORT,
            (world, arena) -> {
              if (world.rank() < 2) {
                var receive = new Transfers().receive(world.rank() + 1, vector(arena, 1));
                assertBlames(failureOf(() -> world.exchange(receive).await()), 2, "rank 2");
                failed.countDown();
              }
              waitFor(failed);
              never.complete(true);
            });
  }

  @Test
  void memoryThatTheLinkStillHasStaysOutOfThePool() {
    var held = new CountDownLatch(1);
    var gate = new CompletableFuture<Boolean>();
    List<Communicator> ranks =
        MemoryLinks.buffered()
            .withPayloadGate(
                (_, _, _) -> {
                  held.countDown();
                  return gate;
                })
            .connect(2, SHORT);
    try (var sender = ranks.get(0);
        var receiver = ranks.get(1)) {
      Handle receiving;
      try (var arena = TensorArena.on(receiver.device())) {
        receiving = receiver.broadcast(vector(arena, 100), 0);
      }
      sender.broadcast(Tensor.wrap(new float[100], 100), 0);
      waitFor(held);
      assertBlames(failureOf(receiving::await), 0, "timed out");
      assertThat(receiver.device().memory().liveBytes()).isPositive();
      gate.complete(true);
      assertThat(receiver.device().memory().liveBytes()).isZero();
    }
  }

  @Test
  void aLinkThatBreaksFailsEveryRankWithItsReason() {
    var broken = new AtomicBoolean();
    var links =
        MemoryLinks.unbuffered()
            .withGate(
                (from, to, _) ->
                    broken.get() && from + to == 3
                        ? CompletableFuture.failedFuture(new IOException("reset"))
                        : NOW);
    new Worlds(links::connect)
        .run(
            3,
            (world, _) -> {
              broken.set(true);
              var failure =
                  failureOf(
                      () -> {
                        world.barrier().await();
                        world.barrier().await();
                      });
              assertThat(failure).hasMessageContainingAll("lost its link", "reset");
            });
  }

  @Test
  void aLinkIsToldToCancelWhatAFailedWorldLeavesAndItsBuffersAreFreed() {
    var link = new DeadLink();
    try (var world = Processes.defaults().withTimeout(SHORT).connect(Device.cpu(), link)) {
      assertBlames(failureOf(() -> world.barrier().await()), 1, "no sign of life");
    }
    assertThat(link.segments).isNotEmpty().noneMatch(segment -> segment.scope().isAlive());
  }

  /** Completes nothing until it is cancelled. */
  private static final class DeadLink implements Link {
    private final List<MemorySegment> segments = new ArrayList<>();
    private final CompletableFuture<Boolean> cancelled = new CompletableFuture<>();

    @Override
    public int rank() {
      return 0;
    }

    @Override
    public int size() {
      return 2;
    }

    @Override
    public CompletionStage<?> send(int peer, MemorySegment bytes) {
      segments.add(bytes);
      return cancelled;
    }

    @Override
    public CompletionStage<?> receive(int peer, MemorySegment bytes) {
      return send(peer, bytes);
    }

    @Override
    public void cancel() {
      cancelled.cancel(false);
    }
  }

  @Test
  void aLinkServesAnotherWorldAfterTheFirstHasClosed() {
    var payload = new AtomicLong();
    List<Link> links =
        MemoryLinks.unbuffered()
            .withPayloadGate(
                (_, _, message) ->
                    CompletableFuture.completedFuture(payload.addAndGet(message.byteSize())))
            .links(3);
    BiFunction<Link, Integer, Float> sum =
        (link, term) -> {
          try (var world = Processes.defaults().connect(Device.cpu(), link)) {
            float[] value = {term};
            world.allReduce(Tensor.wrap(value, 1)).await();
            return value[0];
          }
        };
    assertThat(
            Fixtures.onEachRank(
                3, rank -> sum.apply(links.get(rank), 1) + sum.apply(links.get(rank), 10)))
        .containsOnly(33f);
    assertThat(payload).hasValue(2 * 4 * Float.BYTES);
  }

  @Test
  void refusesALinkWhoseMessagesAreTooShort() {
    assertThatIllegalArgumentException()
        .isThrownBy(
            () ->
                MemoryLinks.buffered()
                    .withMaxMessageBytes(63)
                    .connect(List.of(Device.cpu()), SHORT))
        .withMessageContainingAll("maxMessageBytes is 63", "at least 64");
  }

  @Test
  @NeedsGpu(devices = 2, nccl = true)
  void aLinkDeliversTheIdOfNccl() {
    worlds.run(
        2,
        (through, _) -> {
          try (var device = CudaDevice.open(through.rank());
              var world = Processes.defaults().connect(device, through);
              var arena = TensorArena.on(device)) {
            Tensor values = vector(arena, 3).fill(world.rank() + 1);
            world.allReduce(values).await();
            assertThat(values.toFloatArray()).containsOnly(3);
          }
        });
  }

  private static boolean hasFailed(Communicator world) {
    try {
      world.checkHealthy();
      return false;
    } catch (RankFailedException e) {
      return true;
    }
  }

  private static void assertBlames(RankFailedException failure, int rank, String... words) {
    assertThat(failure).hasMessageContainingAll(words);
    assertThat(failure.rank()).as(failure.getMessage()).isEqualTo(rank);
  }
}
