package io.github.ulysses4j.collectives.transport.thread;

import static io.github.ulysses4j.collectives.Fixtures.failureOf;
import static io.github.ulysses4j.collectives.Fixtures.isWaiting;
import static io.github.ulysses4j.collectives.Fixtures.waitUntil;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatNoException;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Handle;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.collectives.Worlds;
import io.github.ulysses4j.collectives.transport.GroupMembers;
import io.github.ulysses4j.collectives.transport.Round;
import io.github.ulysses4j.collectives.transport.Transfer;
import io.github.ulysses4j.collectives.transport.WorldFailure;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.Arena;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** What ranks as threads offer beyond the contract. */
@Timeout(60)
class ThreadWorldTest {
  private final Worlds worlds =
      new Worlds((ranks, timeout) -> Ranks.of(ranks).withTimeout(timeout).connect());

  @Test
  void reportsSendsThatWaitForEachOtherAsADeadlock() {
    var failure = failureOf(() -> Ranks.run(3, world -> send(world, (world.rank() + 1) % 3)));
    assertThat(failure)
        .hasMessageContainingAll(
            "deadlock",
            "rank 0 waits for rank 1 in exchange",
            "rank 1 waits for rank 2 in exchange",
            "rank 2 waits for rank 0 in exchange");
  }

  @Test
  void refusesACopyToItselfThatIsShifted() {
    Tensor values = Tensor.wrap(new float[9], 9);
    var transfers =
        new Transfers().send(0, values.slice(0, 0, 8)).receive(0, values.slice(0, 1, 8));
    assertThat(failureOf(() -> Ranks.run(1, world -> world.exchange(transfers).await())))
        .hasMessageContaining("receives into f32[8], which overlaps f32[8]");
  }

  @Test
  void namesTheRankThatExchangesDuringACollective() {
    Consumer<Communicator> body =
        world -> {
          if (world.rank() == 1) {
            send(world, 0);
          }
          world.barrier().await();
        };
    var failure = failureOf(() -> Ranks.run(4, body));
    assertThat(failure.rank()).isEqualTo(1);
    assertThat(failure).hasMessageContainingAll("in exchange", "in barrier");
  }

  @Test
  void doesNotMatchCallsOfDifferentGroups() {
    Consumer<Communicator> body =
        world -> {
          try (var copy = world.split(0, 0)) {
            (world.rank() == 0 ? world : copy).barrier().await();
          }
        };
    assertThat(failureOf(() -> Ranks.run(2, body)))
        .hasMessageContainingAll("deadlock", "barrier in the group [0, 1]");
  }

  @Test
  void aTimeoutNamesTheAbsentRankAndNotThoseThatItHoldsUp() {
    var group = new GroupMeeting(GroupMembers.world(3));
    var first = receiving(group, 0, 1);
    var current = Map.of(0, first, 1, receiving(group, 1, 2));
    WorldFailure failure = DeadlockDetector.timeout(first, current, Duration.ofMinutes(10));
    assertThat(failure.rank()).isEqualTo(2);
    assertThat(failure.message()).contains("rank 2 never arrived", "600 s");
  }

  @Test
  void aPeerMayComputeForLongerThanTheTimeout() {
    Duration timeout = Duration.ofMillis(500);
    worlds.run(
        2,
        timeout,
        (world, _) -> {
          long start = System.nanoTime();
          while (world.rank() == 1 && System.nanoTime() - start < 3 * timeout.toNanos()) {
            world.device().workers().forEach(1, _ -> _ -> LockSupport.parkNanos(1_000_000));
          }
          assertThatNoException().isThrownBy(() -> world.barrier().await());
        });
  }

  @Test
  void theWaitForALateRankIsIdleAndTheCopyIsCommunication() {
    List<Communicator> ranks = Ranks.of(2).connect();
    Thread waiter = Thread.currentThread();
    try (var early = ranks.get(0);
        var late = ranks.get(1)) {
      Handle handle = early.broadcast(Tensor.wrap(new float[1000], 1000), 0);
      Thread.ofPlatform()
          .start(
              () -> {
                waitUntil(() -> isWaiting(waiter));
                LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(100));
                late.broadcast(Tensor.wrap(new float[1000], 1000), 0);
              });
      handle.await();
      assertThat(early.meter().idleNanos()).isPositive();
      assertThat(early.meter().communicationNanos()).isPositive();
    }
  }

  @Test
  void namesTheSenderThatClosedItsOwnMemoryTooSoon() {
    List<Communicator> ranks = Ranks.of(2).connect();
    try (var sender = ranks.get(0);
        var receiver = ranks.get(1)) {
      try (var memory = Arena.ofShared()) {
        sender.broadcast(Tensor.wrap(memory.allocate(8), DType.F32, 2), 0);
      }
      var failure = failureOf(() -> receiver.broadcast(Tensor.wrap(new float[2], 2), 0).await());
      assertThat(failure.rank()).isZero();
      assertThat(failure).hasMessageContaining("is closed");
    }
  }

  @Test
  void nobodyTouchesATensorOnceItsFailedCallHasEnded() {
    for (int attempt = 0; attempt < 20; attempt++) {
      List<Communicator> ranks = Ranks.of(2).connect();
      float[] sent = new float[1 << 21];
      float[] received = new float[sent.length];
      try (var sender = ranks.get(0);
          var receiver = ranks.get(1)) {
        Handle sending = sender.broadcast(Tensor.wrap(sent, sent.length), 0);
        receiver.broadcast(Tensor.wrap(received, sent.length), 0);
        LockSupport.parkNanos(attempt * 50_000L);
        sender.abort(new IllegalStateException("stop"));
        waitUntil(sending::isDone);
        sent[sent.length - 1] = 1;
      }
      assertThat(received[sent.length - 1]).isZero();
    }
  }

  @Test
  void refusesASplitWhoseWorldIsClosed() {
    var world = Communicator.alone(Device.cpu());
    try (var split = world.split(0, 0)) {
      world.close();
      assertThatIllegalStateException()
          .isThrownBy(split::barrier)
          .withMessageContaining("Keep the world open");
    }
  }

  private static void send(Communicator world, int peer) {
    world.exchange(new Transfers().send(peer, Tensor.wrap(new float[1], 1))).await();
  }

  private static PostedRound receiving(GroupMeeting group, int rank, int peer) {
    var receive = new Transfer(peer, Tensor.wrap(new float[1], 1), false);
    var round = new Round(Round.Kind.EXCHANGE, "exchange", List.of(), List.of(receive));
    return new PostedRound(group, rank, round, new StreamFence(Device.cpu(), () -> {}));
  }
}
