package io.github.ulysses4j.collectives;

import static io.github.ulysses4j.collectives.Fixtures.assertNumbered;
import static io.github.ulysses4j.collectives.Fixtures.numbered;
import static io.github.ulysses4j.collectives.Fixtures.perRank;
import static io.github.ulysses4j.collectives.Fixtures.strided;
import static io.github.ulysses4j.collectives.Fixtures.vector;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** The part of {@link CommunicatorContract} about where elements land. */
@Timeout(60)
abstract class MovementCases {
  private final Worlds worlds;

  MovementCases(Worlds worlds) {
    this.worlds = worlds;
  }

  @OnEachWorldSize
  void allToAllMovesStridedUnevenAndEmptyViews(int ranks) {
    worlds.run(
        ranks,
        (world, arena) -> {
          int me = world.rank();
          var send = perRank(world, to -> numbered(strided(arena, rows(me, to), 3), label(me, to)));
          var receive = perRank(world, from -> strided(arena, rows(from, me), 3));
          world.allToAll(send, receive).await();
          for (int from = 0; from < ranks; from++) {
            assertNumbered(receive.get(from), label(from, me));
          }
        });
  }

  @OnEachWorldSize
  void allToAllTradesSequenceForHeads(int ranks) {
    int tokens = 3;
    int dim = 5;
    worlds.run(
        ranks,
        (world, arena) -> {
          Tensor mine = numbered(arena.allocate(DType.F32, tokens, ranks, dim), world.rank());
          Tensor head = arena.allocate(DType.F32, (long) ranks * tokens, dim);
          world
              .allToAll(
                  perRank(world, to -> mine.select(1, to)),
                  perRank(world, from -> head.slice(0, (long) from * tokens, tokens)))
              .await();
          float[] values = head.toFloatArray();
          for (int token = 0; token < ranks * tokens; token++) {
            for (int d = 0; d < dim; d++) {
              int owner = token / tokens;
              int index = ((token % tokens) * ranks + world.rank()) * dim + d;
              assertThat(values[token * dim + d]).isEqualTo(1000 * owner + index);
            }
          }
        });
  }

  @OnEachWorldSize
  void allToAllMatchesAnyNumberOfViewsInOrder(int ranks) {
    worlds.run(
        ranks,
        (world, arena) -> {
          int me = world.rank();
          var transfers = new Transfers();
          List<Runnable> checks = new ArrayList<>();
          for (int peer = 0; peer < ranks; peer++) {
            for (int k = 0; k < rows(me, peer); k++) {
              transfers.send(peer, numbered(vector(arena, 4), 100 * k + label(me, peer)));
            }
            for (int k = 0; k < rows(peer, me); k++) {
              Tensor view = vector(arena, 4);
              int expected = 100 * k + label(peer, me);
              transfers.receive(peer, view);
              checks.add(() -> assertNumbered(view, expected));
            }
          }
          world.allToAll(transfers).await();
          checks.forEach(Runnable::run);
        });
  }

  @Test
  void allToAllMovesViewsOfSeveralMegabytes() {
    worlds.run(
        2,
        (world, arena) -> {
          var send =
              perRank(world, to -> numbered(vector(arena, 700_001), label(world.rank(), to)));
          var receive = perRank(world, _ -> vector(arena, 700_001));
          world.allToAll(send, receive).await();
          assertNumbered(receive.get(0), label(0, world.rank()));
          assertNumbered(receive.get(1), label(1, world.rank()));
        });
  }

  @OnEachWorldSize
  void exchangePassesABlockRoundARingWithoutWaitsBetweenSteps(int ranks) {
    worlds.run(
        ranks,
        (world, arena) -> {
          int me = world.rank();
          var blocks = List.of(numbered(strided(arena, 2, 3), me), strided(arena, 2, 3));
          Handle last = null;
          for (int step = 0; step < 5; step++) {
            last =
                world.exchange(
                    new Transfers()
                        .send((me + 1) % ranks, blocks.get(step % 2))
                        .receive(Math.floorMod(me - 1, ranks), blocks.get(1 - step % 2)));
          }
          last.await();
          assertNumbered(blocks.get(1), Math.floorMod(me - 5, ranks));
        });
  }

  @Test
  void exchangeMatchesAcrossCallsAndInvolvesOnlyThePeersNamed() {
    worlds.run(
        3,
        (world, arena) -> {
          Tensor first = vector(arena, 3);
          Tensor empty = vector(arena, 0);
          Tensor second = vector(arena, 3);
          if (world.rank() == 0) {
            var all = new Transfers().send(2, numbered(first, 1)).send(2, empty);
            world.exchange(all.send(2, numbered(second, 2))).await();
          } else if (world.rank() == 2) {
            world.exchange(new Transfers().receive(0, first)).await();
            world.exchange(new Transfers().receive(0, empty).receive(0, second)).await();
            assertNumbered(first, 1);
            assertNumbered(second, 2);
          }
        });
  }

  @Test
  void exchangeTakesItsViewsInWhateverOrderPeersOfferThem() {
    worlds.run(
        3,
        (world, arena) -> {
          Tensor view = numbered(vector(arena, 2), world.rank());
          switch (world.rank()) {
            case 0 -> {
              Tensor other = vector(arena, 2);
              world.exchange(new Transfers().receive(1, view).receive(2, other)).await();
              assertNumbered(view, 2);
              assertNumbered(other, 2);
            }
            case 1 -> {
              world.exchange(new Transfers().receive(2, view)).await();
              world.exchange(new Transfers().send(0, view)).await();
            }
            default -> {
              world.exchange(new Transfers().send(0, view)).await();
              world.exchange(new Transfers().send(1, view)).await();
            }
          }
        });
  }

  @OnEachWorldSize
  void allGatherCollectsUnevenViews(int ranks) {
    worlds.run(
        ranks,
        (world, arena) -> {
          Tensor send = numbered(strided(arena, rows(world.rank(), 0), 2), world.rank());
          var receive = perRank(world, from -> strided(arena, rows(from, 0), 2));
          world.allGather(send, receive).await();
          for (int from = 0; from < ranks; from++) {
            assertNumbered(receive.get(from), from);
          }
        });
  }

  @OnEachWorldSize
  void allGatherWorksInPlace(int ranks) {
    worlds.run(
        ranks,
        (world, arena) -> {
          Tensor all = strided(arena, ranks, 4);
          Tensor mine = numbered(all.select(0, world.rank()), world.rank());
          world.allGather(mine, perRank(world, from -> all.select(0, from))).await();
          for (int from = 0; from < ranks; from++) {
            assertNumbered(all.select(0, from), from);
          }
        });
  }

  @OnEachWorldSize
  void broadcastCopiesFromAnyRoot(int ranks) {
    worlds.run(
        ranks,
        (world, arena) -> {
          for (int root = 0; root < ranks; root++) {
            Tensor view = numbered(strided(arena, 3, 2), world.rank());
            world.broadcast(view, root).await();
            assertNumbered(view, root);
          }
        });
  }

  @Test
  void aSideThatIsStridedMeetsOneThatIsNotInSeveralTypes() {
    worlds.run(
        2,
        (world, arena) -> {
          int peer = 1 - world.rank();
          var transfers = new Transfers();
          List<Tensor> received = new ArrayList<>();
          for (DType dtype : List.of(DType.F16, DType.F32, DType.I64, DType.F16)) {
            Supplier<Tensor> view =
                () ->
                    world.rank() == 0
                        ? arena.allocate(dtype, 3, 5)
                        : arena.allocate(dtype, 5, 3).transpose(0, 1);
            received.add(view.get());
            transfers.send(peer, numbered(view.get(), world.rank()));
            transfers.receive(peer, received.getLast());
          }
          world.exchange(transfers).await();
          received.forEach(view -> assertNumbered(view, peer));
        });
  }

  @Test
  void hostTensorsMixWithTheDevicesAndAreReadyAfterAwait() {
    worlds.run(
        3,
        (world, arena) -> {
          float[] values = {1, 2, 3, 4, 5, 6};
          Tensor onHost = Tensor.wrap(values, 2, 3).transpose(0, 1);
          Tensor mine = world.rank() == 1 ? arena.copyOf(onHost) : onHost;
          world.allReduce(mine);
          world.allReduce(mine);
          float[] gathered = new float[18];
          Tensor all = Tensor.wrap(gathered, 3, 3, 2);
          world.allGather(mine, perRank(world, from -> all.select(0, from))).await();
          for (int from = 0; from < 3; from++) {
            assertThat(Arrays.copyOfRange(gathered, 6 * from, 6 * from + 6))
                .containsExactly(9, 36, 18, 45, 27, 54);
          }
        });
  }

  @Test
  void aCallSeesTheWorkBeforeItAndNoneOfThatAfterItsAwait() {
    worlds.run(
        3,
        (world, arena) -> {
          Tensor sent = vector(arena, 5);
          Tensor received = vector(arena, 5);
          Tensor total = vector(arena, 5).fill(0);
          int from = (world.rank() + 2) % 3;
          for (int lap = 1; lap <= 4; lap++) {
            sent.fill(lap * (world.rank() + 1));
            var ring = new Transfers().send((world.rank() + 1) % 3, sent).receive(from, received);
            world.exchange(ring).await();
            sent.fill(-100);
            total.add(received);
          }
          assertThat(total.toFloatArray()).containsOnly(10 * (from + 1));
        });
  }

  @OnEachWorldSize
  void barrierLetsNobodyPassUntilAllHaveCome(int ranks) {
    var arrivals = new AtomicLong();
    worlds.run(
        ranks,
        (world, _) -> {
          for (long lap = 1; lap <= 20; lap++) {
            arrivals.incrementAndGet();
            world.barrier().await();
            assertThat(arrivals.get()).isGreaterThanOrEqualTo(lap * ranks);
          }
        });
  }

  @OnEachWorldSize
  void splitGroupsByColorAndOrdersByKey(int ranks) {
    worlds.run(
        ranks,
        (world, arena) -> {
          int me = world.rank();
          int[] members =
              IntStream.range(0, ranks)
                  .map(i -> ranks - 1 - i)
                  .filter(r -> r % 2 == me % 2)
                  .toArray();
          try (var half = world.split(me % 2, -me);
              var same = half.split(7, 0)) {
            assertThat(half.size()).isEqualTo(members.length);
            assertThat(members[half.rank()]).isEqualTo(me);
            assertThat(same.rank()).as("equal keys keep the order").isEqualTo(half.rank());
            assertThat(same.device()).isSameAs(world.device());
            var receive = perRank(same, _ -> vector(arena, 2));
            same.allGather(numbered(vector(arena, 2), me), receive).await();
            for (int i = 0; i < members.length; i++) {
              assertNumbered(receive.get(i), members[i]);
            }
          }
          world.agree("the world outlives its splits");
        });
  }

  @Test
  void callsOnDifferentSplitsRunInTheOrderIssued() {
    worlds.run(
        4,
        (world, arena) -> {
          try (var row = world.split(world.rank() / 2, 0);
              var column = world.split(world.rank() % 2, 0)) {
            Tensor value = vector(arena, 3).fill(1 << world.rank());
            row.allReduce(value);
            column.allReduce(value).await();
            assertThat(value.toFloatArray()).containsOnly(15);
          }
        });
  }

  /** From 0 to 3, and not symmetric. */
  private static int rows(int from, int to) {
    return (from + 2 * to + 3) % 4;
  }

  private static int label(int from, int to) {
    return 10 * from + to;
  }
}
