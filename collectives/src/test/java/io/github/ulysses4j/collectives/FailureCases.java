package io.github.ulysses4j.collectives;

import static io.github.ulysses4j.collectives.Fixtures.failureOf;
import static io.github.ulysses4j.collectives.Fixtures.perRank;
import static io.github.ulysses4j.collectives.Fixtures.strided;
import static io.github.ulysses4j.collectives.Fixtures.vector;
import static io.github.ulysses4j.collectives.Fixtures.waitFor;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.collectives.internal.InternalCalls;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BiConsumer;
import java.util.function.IntFunction;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The part of {@link CommunicatorContract} about failing together, and naming the right rank. */
@Timeout(60)
public abstract class FailureCases {
  private final Worlds worlds;

  FailureCases(Worlds worlds) {
    this.worlds = worlds;
  }

  @OnEachWorldSize
  void anAbortFailsEveryRankWithTheFirstCause(int ranks) {
    var cause = new IllegalStateException("disk full");
    worlds.runWithoutARank(
        ranks,
        (world, arena) -> {
          RankFailedException failure =
              world.rank() == ranks - 1
                  ? world.abort(cause)
                  : worlds.failureOf(world, () -> world.allReduce(vector(arena, 50)).await());
          RankFailedException second = world.abort(new IllegalStateException("too late"));
          for (var each : List.of(failure, second, failureOf(world::barrier))) {
            assertThat(each).hasMessage(failure.getMessage());
            if (isTold(world, ranks - 1)) {
              assertNames(each, ranks - 1, "Rank " + (ranks - 1), "disk full");
              assertThat(each).cause().isSameAs(cause);
            }
          }
        });
  }

  @Test
  void aFailedHandleThrowsEachTimeAndHasReleasedItsMemory() {
    var issued = new CountDownLatch(1);
    worlds.runLosingARank(
        2,
        (world, arena) -> {
          if (world.rank() == 1) {
            waitFor(issued);
            world.abort(new IllegalStateException("disk full"));
            return;
          }
          Handle running = world.allReduce(vector(arena, 50));
          Handle queued = world.allReduce(vector(arena, 50));
          arena.close();
          issued.countDown();
          worlds.failureOf(world, running::await);
          for (Handle handle : List.of(running, queued, running)) {
            assertNamesIfTold(world, failureOf(handle::await), 1, "disk full");
            assertThat(handle.isDone()).isTrue();
          }
          assertThat(world.device().memory().liveBytes()).isZero();
        });
  }

  @Test
  void anAbortInASplitReachesEveryGroupAndNamesTheWorldRank() {
    var split = new CountDownLatch(4);
    worlds.runLosingARank(
        4,
        (world, _) -> {
          try (var half = world.split(world.rank() / 2, 0)) {
            split.countDown();
            waitFor(split);
            Communicator group = world.rank() == 2 ? half : world;
            RankFailedException failure =
                world.rank() == 3
                    ? half.abort(new IllegalStateException("disk full"))
                    : failureOf(() -> group.barrier().await());
            assertNamesIfTold(world, failure, 3, "Rank 3", "disk full");
          }
        });
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 3})
  void agreeNamesTheRankThatDepartsFromTheMajority(int odd) {
    assertAllFail(
        4,
        (world, _) -> world.agree(world.rank() == odd ? "causal" : "full"),
        odd,
        "Rank %d called agree(\"causal\")".formatted(odd),
        "agree(\"full\")");
  }

  @Test
  void agreeWithoutAMajorityTrustsTheLowestRank() {
    assertAllFail(2, (world, _) -> world.agree("seq " + world.rank()), 1, "seq 0", "seq 1");
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 2, 3})
  void allToAllNamesTheRankWhoseShapesDiffer(int odd) {
    assertAllFail(
        4,
        (world, arena) -> {
          IntFunction<Tensor> view = _ -> vector(arena, world.rank() == odd ? 5 : 4);
          world.allToAll(perRank(world, view), perRank(world, view)).await();
        },
        odd,
        "Rank " + odd,
        "allToAll",
        "f32[5]",
        "f32[4]");
  }

  @Test
  void aViewThatNobodySendsFailsTheUninvolvedRanksToo() {
    worlds.run(
        3,
        (world, arena) -> {
          var transfers = new Transfers();
          if (world.rank() == 2) {
            transfers.receive(1, vector(arena, 0));
          }
          var failure = worlds.failureOf(world, () -> world.allToAll(transfers).await());
          if (worlds.meetOnHost()) {
            assertNames(failure, 1, "rank 1 sends 0 views, but rank 2 receives 1");
          } else if (world.rank() == 2) {
            assertNames(failure, 1, "rank 1 sends nothing, but rank 2 receives f32[0]");
          }
        });
  }

  @Test
  void allReduceNamesTheRankWhoseTypeDiffers() {
    assertAllFail(
        3,
        (world, arena) ->
            world.allReduce(arena.allocate(world.rank() == 0 ? DType.F16 : DType.BF16, 6)).await(),
        0,
        "allReduce(f16[6])",
        "ranks 1, 2 called allReduce(bf16[6])");
  }

  @Test
  void broadcastNamesTheRankWhoseRootDiffers() {
    assertAllFail(
        3,
        (world, arena) -> world.broadcast(vector(arena, 2), world.rank() == 1 ? 1 : 0).await(),
        1,
        "root 1",
        "root 0");
  }

  @Test
  void hostValuesOfAnotherTypeAreNeverReturned() {
    worlds.run(
        2,
        (world, _) -> {
          Runnable gather =
              world.rank() == 0 ? () -> world.allGatherLongs(1) : () -> world.allGatherDoubles(1);
          assertNames(failureOf(gather), 1, "allGatherLongs", "allGatherDoubles");
        });
  }

  @Test
  void differentCollectivesAreBothNamed() {
    assertAllFail(
        3,
        (world, arena) ->
            (world.rank() == 1 ? world.barrier() : world.allReduce(vector(arena, 2))).await(),
        1,
        "Rank 1 called barrier",
        "allReduce(f32[2])");
  }

  @Test
  void unequalShapesOfOneSizeAreBothShown() {
    worlds.run(
        2,
        (world, arena) -> {
          Transfers transfers =
              world.rank() == 0
                  ? new Transfers().send(1, strided(arena, 2, 3))
                  : new Transfers().receive(0, strided(arena, 3, 2));
          if (worlds.meetOnHost()) {
            var failure = failureOf(() -> world.exchange(transfers).await());
            assertNames(failure, 0, "rank 0 sends f32[2, 3], but rank 1 receives it as f32[3, 2]");
            return;
          }
          // Between processes, only a group-wide call carries its views in words.
          var failure = worlds.failureOf(world, () -> world.allToAll(transfers).await());
          if (world.rank() == 1) {
            assertNames(failure, 0, "rank 0 sends f32[2, 3], but rank 1 receives f32[3, 2]");
          }
        });
  }

  @Test
  void aRankThatLeavesFailsThoseWhoNeedIt() {
    worlds.runWithoutARank(
        3,
        (world, _) -> {
          if (world.rank() != 1) {
            var failure = failureOf(() -> world.barrier().await());
            assertNamesIfTold(world, failure, 1, "Rank 1 returned or closed");
          }
        });
  }

  @Test
  void aRankThatClosesASplitFailsThoseWhoNeedItThere() {
    var failed = new CountDownLatch(1);
    worlds.runLosingARank(
        2,
        (world, arena) -> {
          try (var reversed = world.split(0, -world.rank())) {
            if (world.rank() == 0) {
              var receive = new Transfers().receive(0, vector(arena, 1));
              var failure = worlds.failureOf(world, () -> reversed.exchange(receive).await());
              assertNamesIfTold(world, failure, 1, "Rank 1");
              failed.countDown();
            }
          }
          waitFor(failed);
        });
  }

  @Test
  void aTimeoutNamesTheRanksThatNeverArrived() {
    var failed = new CountDownLatch(1);
    worlds.run(
        3,
        Duration.ofMillis(100),
        (world, _) -> {
          if (world.rank() == 0) {
            var failure = failureOf(() -> world.barrier().await());
            assertThat(failure).hasMessageContainingAll("barrier", "ranks 1, 2", "0.1 s");
            assertNamesIfTold(world, failure, 1, "ranks 1, 2 never arrived");
            failed.countDown();
          }
          waitFor(failed);
        });
  }

  @Test
  void anInterruptedWaitAbortsTheWorld() {
    var failed = new CountDownLatch(1);
    worlds.runLosingARank(
        2,
        (world, _) -> {
          if (world.rank() == 1) {
            Handle handle = world.barrier();
            Thread.currentThread().interrupt();
            assertThat(failureOf(handle::await)).hasCauseInstanceOf(InterruptedException.class);
            assertThat(Thread.interrupted()).isTrue();
            failed.countDown();
          }
          waitFor(failed);
          assertNamesIfTold(world, worlds.failureOf(world, world::barrier), 1, "Rank 1");
        });
  }

  @Test
  void aBadArgumentThrowsOnItsRankAndFailsTheOthers() {
    worlds.runWithoutARank(
        3,
        (world, arena) -> {
          if (world.rank() == 2) {
            assertThatIllegalArgumentException()
                .isThrownBy(() -> world.broadcast(vector(arena, 1), 3))
                .withMessageContaining("root 3, but the ranks are 0 to 2");
          } else {
            var failure =
                worlds.failureOf(world, () -> world.broadcast(vector(arena, 1), 0).await());
            assertNamesIfTold(world, failure, 2, "root 3");
          }
        });
  }

  private void assertAllFail(
      int ranks, BiConsumer<Communicator, TensorArena> body, int culprit, String... words) {
    var named = new AtomicInteger();
    worlds.run(
        ranks,
        (world, arena) -> {
          var failure = worlds.failureOf(world, () -> body.accept(world, arena));
          // The transport's own error, about the payload of two other ranks, can arrive before the
          // fingerprints.
          if (worlds.meetOnHost() || failure.getCause() == null) {
            assertNames(failure, culprit, words);
            named.incrementAndGet();
          }
        });
    assertThat(named).hasPositiveValue();
  }

  /** Returns whether this rank learns the cause. Between processes, only the culprit is sure to. */
  private boolean isTold(Communicator world, int culprit) {
    return worlds.meetOnHost() || world.rank() == culprit;
  }

  private void assertNamesIfTold(
      Communicator world, RankFailedException failure, int culprit, String... words) {
    if (isTold(world, culprit)) {
      assertNames(failure, culprit, words);
    }
  }

  private static void assertNames(RankFailedException failure, int rank, String... words) {
    assertThat(failure).hasMessageContainingAll(words);
    assertThat(failure.rank()).as(failure.getMessage()).isEqualTo(rank);
  }

  @ParameterizedTest
  @ValueSource(strings = {"allToAll", "exchange", "allGather", "receives"})
  void aReceiveThatOverlapsAnotherViewIsRefused(String call) {
    worlds.run(
        2,
        (world, arena) -> {
          Tensor all = arena.allocate(DType.F32, 4, 6);
          List<Tensor> halves = List.of(all.slice(1, 0, 3), all.slice(1, 3, 3));
          Tensor middle = all.slice(1, 2, 3);
          int peer = 1 - world.rank();
          Runnable misuse =
              switch (call) {
                case "allToAll" -> () -> world.allToAll(halves, halves);
                case "exchange" ->
                    () -> world.exchange(new Transfers().send(peer, all).receive(peer, all));
                case "allGather" -> () -> world.allGather(middle, halves);
                default ->
                    () -> world.allGather(strided(arena, 4, 3), List.of(halves.get(0), middle));
              };
          // The slower rank may hear of the other's refusal first.
          assertThatThrownBy(misuse::run).hasMessageContaining("overlaps f32[4, ");
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"shape", "type", "order", "empty", "host"})
  void theReceiverOfUnlikeViewsOfOneSizeCannotReadThem(String difference) {
    var failed = new CountDownLatch(1);
    worlds.run(
        2,
        (world, arena) -> {
          Tensor floats = arena.allocate(DType.F32, 2, 3).fill(1);
          Tensor ints = arena.allocate(DType.I32, 2, 3).fill(1);
          Tensor empty = vector(arena, 0);
          if (world.rank() == 0) {
            var sends = new Transfers().send(1, floats).send(1, ints).send(1, empty);
            Handle handle = world.exchange(sends);
            if (worlds.meetOnHost()) {
              assertThat(failureOf(handle::await)).hasMessageContaining("exchange");
            }
            waitFor(failed);
            world.abort(new IllegalStateException("the receiver has failed"));
            return;
          }
          List<Tensor> views =
              switch (difference) {
                case "shape" -> List.of(floats.reshape(3, 2), ints, empty);
                case "type" -> List.of(floats, arena.allocate(DType.F32, 2, 3), empty);
                case "order" -> List.of(ints, floats, empty);
                case "empty" -> List.of(floats, ints, empty.reshape(0, 2));
                default -> List.of(Tensor.wrap(new float[6], 6), ints, empty);
              };
          var receives = new Transfers();
          views.forEach(view -> receives.receive(0, view));
          Runnable read =
              () -> {
                world.exchange(receives).await();
                views.getFirst().toFloatArray();
              };
          try {
            assertThat(failureOf(read)).hasMessageContainingAll("exchange", "shape and type");
          } finally {
            failed.countDown();
          }
        });
  }

  @Test
  void replicatedTensorsThatDifferNameTheirRank() {
    worlds.run(
        3,
        (world, arena) -> {
          Tensor values = arena.allocate(DType.F32, 5).fill(1);
          Runnable check =
              () -> InternalCalls.agree(world, "a call", List.of(values), "Rank %d differs.");
          Runnable untilKnown =
              () -> {
                check.run();
                values.slice(0, 4, 1).fill(world.rank() == 2 ? -1 : 1);
                check.run();
                world.synchronize();
              };
          assertThat(failureOf(untilKnown)).hasMessage("Rank 2 differs.");
        });
  }
}
