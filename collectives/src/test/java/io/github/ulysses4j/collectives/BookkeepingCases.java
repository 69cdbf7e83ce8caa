package io.github.ulysses4j.collectives;

import static io.github.ulysses4j.collectives.Fixtures.assertNumbered;
import static io.github.ulysses4j.collectives.Fixtures.isWaiting;
import static io.github.ulysses4j.collectives.Fixtures.numbered;
import static io.github.ulysses4j.collectives.Fixtures.perRank;
import static io.github.ulysses4j.collectives.Fixtures.strided;
import static io.github.ulysses4j.collectives.Fixtures.vector;
import static io.github.ulysses4j.collectives.Fixtures.waitFor;
import static io.github.ulysses4j.collectives.Fixtures.waitUntil;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.github.ulysses4j.collectives.internal.InternalCalls;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The part of {@link CommunicatorContract} about handles, memory and meters. */
@Timeout(60)
abstract class BookkeepingCases {
  private final Worlds worlds;

  BookkeepingCases(Worlds worlds) {
    this.worlds = worlds;
  }

  @OnEachWorldSize
  void aCallFinishesWithoutBeingAwaited(int ranks) {
    worlds.run(
        ranks,
        (world, arena) -> {
          Tensor values = vector(arena, 9).fill(1);
          Handle handle = world.allReduce(values);
          waitUntil(handle::isDone);
          assertThat(values.toFloatArray()).containsOnly(ranks);
          handle.await();
          handle.await();
          assertThat(world.meter().communicationNanos()).isZero();
          assertThat(world.meter().idleNanos()).isZero();
        });
  }

  @Test
  void aCallHoldsItsTensorsAfterTheirArenaCloses() {
    var closed = new CountDownLatch(1);
    worlds.run(
        2,
        (world, arena) -> {
          if (world.rank() == 0) {
            Handle handle;
            try (var brief = TensorArena.on(world.device())) {
              handle = world.broadcast(numbered(vector(brief, 100), 7), 0);
            }
            assertThat(handle.isDone()).isFalse();
            assertThat(world.device().memory().liveBytes()).isPositive();
            arena.release(vector(arena, 100)); // would overwrite the block if the pool had it back
            closed.countDown();
            handle.await();
            assertThat(world.device().memory().liveBytes()).isZero();
          } else {
            waitFor(closed);
            Tensor view = vector(arena, 100);
            world.broadcast(view, 0).await();
            assertNumbered(view, 7);
          }
        });
  }

  @OnEachWorldSize
  void scratchIsBackInThePoolWhenAwaitReturns(int ranks) {
    worlds.run(
        ranks,
        (world, arena) -> {
          Tensor values = arena.allocate(DType.BF16, 30, 20).fill(0).transpose(0, 1);
          long before = world.device().memory().liveBytes();
          for (int i = 0; i < 10; i++) {
            world.allReduce(values).await();
            assertThat(world.device().memory().liveBytes()).isEqualTo(before);
          }
        });
  }

  @Test
  void synchronizeEndsTheCallsOfEveryGroup() {
    worlds.run(
        2,
        (world, arena) -> {
          try (var copy = world.split(0, 0)) {
            Tensor values = vector(arena, 9).fill(1);
            long before = world.device().memory().liveBytes();
            var handles = List.of(world.allReduce(values), copy.allReduce(values));
            world.synchronize();
            assertThat(world.device().memory().liveBytes()).isEqualTo(before);
            assertThat(handles).allMatch(Handle::isDone);
            assertThat(values.toFloatArray()).containsOnly(4);
          }
        });
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void scratchBlocksAreWhatACallTakesFromThePool(boolean exchange) {
    worlds.run(
        3,
        (world, arena) -> {
          var transfers = new Transfers();
          Tensor shared = strided(arena, 30, 20);
          for (int peer = 0; peer < 3; peer++) {
            transfers.send(peer, shared).receive(peer, arena.allocate(DType.F32, 30, 20));
            transfers.send(peer, arena.allocate(DType.BF16, 7, 9).fill(1));
            transfers.receive(peer, arena.allocate(DType.BF16, 9, 7).transpose(0, 1));
          }
          MemoryPool pool = world.device().memory();
          long[] blocks =
              exchange
                  ? InternalCalls.exchangeScratchBlocks(world, transfers)
                  : InternalCalls.scratchBlocks(world, transfers);
          try (var reserved = TensorArena.on(world.device())) {
            LongStream.of(blocks).forEach(bytes -> reserved.allocate(DType.U8, bytes));
          }
          long allocations = pool.systemAllocations();
          pool.resetPeak();
          (exchange ? world.exchange(transfers) : world.allToAll(transfers)).await();
          assertThat(pool.systemAllocations()).isEqualTo(allocations);
          assertThat(pool.peakBytes() - pool.liveBytes())
              .isEqualTo(LongStream.of(blocks).map(MemoryPool::blockSize).sum());
        });
  }

  @Test
  void aBuilderMayChangeOnceItsCallIsIssued() {
    var changed = new CountDownLatch(1);
    worlds.run(
        2,
        (world, arena) -> {
          Tensor view = numbered(vector(arena, 2), world.rank());
          if (world.rank() == 0) {
            var transfers = new Transfers().send(1, view);
            Handle handle = world.exchange(transfers);
            transfers.send(1, view);
            changed.countDown();
            handle.await();
          } else {
            waitFor(changed);
            world.exchange(new Transfers().receive(0, view)).await();
            assertNumbered(view, 0);
          }
        });
  }

  @Test
  void callsIssuedBeforeCloseStillComplete() {
    var issued = new CountDownLatch(1);
    worlds.run(
        2,
        (world, arena) -> {
          Tensor view = numbered(vector(arena, 2), world.rank());
          if (world.rank() == 0) {
            Handle handle = world.exchange(new Transfers().send(1, view));
            issued.countDown();
            world.close();
            assertThat(handle.isDone()).isTrue();
          } else {
            waitFor(issued);
            world.exchange(new Transfers().receive(0, view)).await();
            assertNumbered(view, 0);
          }
        });
  }

  @Test
  void refusesCallsAfterClose() {
    worlds.run(
        2,
        (world, _) -> {
          world.close();
          assertThatIllegalStateException()
              .isThrownBy(world::barrier)
              .withMessageContaining("rank %d of 2 is closed", world.rank());
        });
  }

  @OnEachWorldSize
  void metersOnlyThePayloadThatLeavesTheRank(int ranks) {
    long peers = ranks - 1L;
    worlds.run(
        ranks,
        (world, arena) -> {
          var send = perRank(world, _ -> strided(arena, 5, 2));
          var receive = perRank(world, _ -> strided(arena, 5, 2));
          Tensor whole = vector(arena, 10L * ranks);
          assertSends(world, 40 * peers, () -> world.allToAll(send, receive).await());
          assertSends(world, 40 * peers, () -> world.allGather(send.getFirst(), receive).await());
          assertSends(
              world, 40 * peers, () -> world.reduceScatter(send, receive.getFirst()).await());
          assertSends(world, 80 * peers, () -> world.allReduce(whole).await());
          assertSends(world, 0, () -> world.barrier().await());
          assertSends(world, 0, () -> world.agree("step"));
        });
  }

  @Test
  void metersAuxiliaryViewsAndFingerprintsApart() {
    worlds.run(
        2,
        (world, arena) -> {
          int peer = 1 - world.rank();
          var transfers =
              new Transfers()
                  .send(peer, vector(arena, 10))
                  .receive(peer, vector(arena, 10))
                  .receive(peer, vector(arena, 3));
          InternalCalls.sendAuxiliary(transfers, peer, vector(arena, 3));
          world.exchange(transfers).await();
          Meter exchange = world.meter();
          world.allToAll(transfers).await();
          assertThat(exchange.bytesSent()).isEqualTo(40);
          // Only a transport that labels its views packs these, which are contiguous.
          boolean labeled =
              InternalCalls.exchangeScratchBlocks(world, transfers).length
                  > InternalCalls.scratchBlocks(world, transfers).length;
          assertThat(exchange.auxiliaryBytesSent()).isEqualTo(12 + (labeled ? 2 * 64 : 0));
          assertThat(world.meter().since(exchange).auxiliaryBytesSent())
              .isEqualTo(12 + (worlds.meetOnHost() ? 8 : 1024));
        });
  }

  @Test
  void aSplitCountsIntoItsAncestorsButNotTheReverse() {
    worlds.run(
        4,
        (world, arena) -> {
          try (var half = world.split(world.rank() / 2, 0);
              var pair = half.split(0, 0)) {
            pair.allReduce(vector(arena, 10)).await();
            world.allReduce(vector(arena, 4)).await();
            assertThat(pair.meter().calls()).isEqualTo(1);
            assertThat(pair.meter().bytesSent()).isEqualTo(40);
            assertThat(half.meter().bytesSent()).isEqualTo(40);
            assertThat(world.meter().bytesSent()).isEqualTo(40 + 24);
          }
        });
  }

  @Test
  void theWaitForAnAgreementIsIdleTime() {
    var early = new CompletableFuture<Thread>();
    worlds.run(
        2,
        (world, _) -> {
          // Processes do not wait in an agreement, but they do in a barrier.
          Runnable meet =
              worlds.meetOnHost() ? () -> world.agree("step") : () -> world.barrier().await();
          if (world.rank() == 0) {
            early.complete(Thread.currentThread());
            meet.run();
            assertThat(world.meter().idleNanos()).isPositive();
          } else {
            waitUntil(() -> isWaiting(early.join()));
            meet.run();
          }
          assertThat(world.meter().communicationNanos()).isZero();
        });
  }

  private static void assertSends(Communicator world, long bytes, Runnable call) {
    Meter before = world.meter();
    call.run();
    Meter cost = world.meter().since(before);
    assertThat(cost.bytesSent()).isEqualTo(bytes);
    assertThat(cost.calls()).isEqualTo(1);
  }
}
