package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.BF16;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.RankSetup;
import io.github.ulysses4j.attention.testing.SpiedAttention;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.MemoryLinks;
import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.MemoryLimitException;
import io.github.ulysses4j.memory.MemoryPool;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/** Rank 1 of 3 goes wrong. Every rank must fail, name it, and give all its memory back. */
class RankFailureTest {
  private static final int RANKS = 3;
  private static final int CULPRIT = 1;
  private static final CaseInputs INPUTS = new CaseInputs(layer());

  private static AttentionCase layer() {
    return new AttentionCase(12).heads(3, 3).documents(new long[] {0, 4, 12}).dropout(0.1f);
  }

  @ParameterizedTest
  @CsvSource({
    "ULYSSES, true",
    "ULYSSES, false",
    "RING, true",
    "RING, false",
    "ALLGATHER, true",
    "ALLGATHER, false",
    "DISTFLASH, true",
    "DISTFLASH, false",
    "MEGATRON, false"
  })
  void aKernelThatThrowsFailsEveryRank(Strategy strategy, boolean inForward) {
    var fault = new IllegalStateException("the kernel broke");
    Consumer<AttentionCall> breaks =
        _ -> {
          throw fault;
        };
    Consumer<AttentionCall> works = _ -> {};
    Throwable own =
        failEveryRank(
            strategy,
            "the kernel broke",
            (world, setup) ->
                setup
                    .withLocalAttention(
                        new SpiedAttention(world.device(), inForward ? breaks : works, breaks))
                    .step());
    assertThat(own).isSameAs(fault);
  }

  @Test
  void theFailureOfAnotherWorldFailsEveryRank() {
    Consumer<AttentionCall> breaks =
        _ -> {
          try (var other = Communicator.alone(Device.cpu())) {
            throw other.abort(new IllegalStateException("the other world broke"));
          }
        };
    failEveryRank(
        Strategy.ULYSSES,
        "the other world broke",
        (world, setup) ->
            setup.withLocalAttention(new SpiedAttention(world.device(), breaks, breaks)).step());
  }

  /** Kotlin and Scala code can throw a checked exception from any method. */
  @Test
  void aCheckedExceptionFailsEveryRank() {
    var fault = new IOException("the disk broke");
    Consumer<AttentionCall> breaks = _ -> RankFailureTest.<RuntimeException>throwAs(fault);
    Throwable own =
        failEveryRank(
            Strategy.RING,
            "the disk broke",
            (world, setup) ->
                setup
                    .withLocalAttention(new SpiedAttention(world.device(), breaks, breaks))
                    .step());
    assertThat(own).isSameAs(fault);
  }

  @SuppressWarnings("unchecked")
  private static <T extends Throwable> void throwAs(Throwable fault) throws T {
    throw (T) fault;
  }

  @Test
  void aPassThrowsOnlyOnceItsTransfersHaveEnded() {
    Set<Integer> senders = ConcurrentHashMap.newKeySet();
    var underWay = new CompletableFuture<Boolean>();
    var delivered =
        underWay.thenRunAsync(() -> {}, CompletableFuture.delayedExecutor(200, MILLISECONDS));
    Consumer<AttentionCall> breaks =
        _ -> {
          underWay.join();
          throw new IllegalStateException("the kernel broke");
        };
    MemoryLinks.unbuffered()
        .withPayloadGate(
            (from, _, _) -> {
              if (senders.add(from) && senders.size() == 2) {
                underWay.complete(true);
              }
              return delivered;
            })
        .call(
            List.of(Device.cpu(), Device.cpu()),
            Duration.ofSeconds(30),
            world -> {
              try (var setup = RankSetup.of(world, Strategy.RING, INPUTS)) {
                var broken = new SpiedAttention(world.device(), breaks, breaks);
                assertThat(catchThrowable(setup.withLocalAttention(broken)::step))
                    .hasMessageContaining("the kernel broke");
                return assertThat(delivered).isDone();
              }
            });
  }

  @ParameterizedTest
  @EnumSource(mode = EnumSource.Mode.EXCLUDE, names = "COLAI")
  void aBadArgumentFailsEveryRank(Strategy strategy) {
    Throwable own =
        failEveryRank(
            strategy,
            "dout is f32[1, 1, 3, 8]",
            (_, setup) -> {
              try (var pass = setup.forward()) {
                pass.backward(setup.mine().dout().slice(1, 0, 1));
              }
            });
    assertThat(own).isInstanceOf(IllegalArgumentException.class);
  }

  @ParameterizedTest
  @EnumSource(mode = EnumSource.Mode.EXCLUDE, names = "COLAI")
  void runningOutOfMemoryFailsEveryRank(Strategy strategy) {
    Throwable own =
        failEveryRank(
            strategy,
            "Cannot allocate",
            (world, setup) -> {
              MemoryPool pool = world.device().memory();
              pool.setLimit(
                  pool.liveBytes()
                      + setup
                          .attention()
                          .stepBytes(INPUTS.spec.shape(), setup.layout(), setup.mine().options())
                      - 1);
              setup.step();
            });
    assertThat(own).isInstanceOf(MemoryLimitException.class);
  }

  static Stream<AttentionCase> otherProblems() {
    return Stream.of(
        layer().batch(2),
        layer().heads(3, 1),
        layer().dims(8, 4),
        layer().dtype(BF16),
        layer().causal(),
        layer().window(2, 2),
        layer().scale(1),
        layer().softcap(5),
        layer().alibi(),
        layer().sinks(),
        layer().blocks(4, false),
        layer().dropout(0.2f),
        layer().seed(TestSettings.SEED + 1),
        layer().documents(new long[] {0, 5, 12}));
  }

  @ParameterizedTest
  @MethodSource("otherProblems")
  void aDifferentShapeOrOptionFailsEveryRank(AttentionCase other) {
    for (Strategy strategy : List.of(Strategy.ULYSSES, Strategy.RING)) {
      failEveryRank(
          strategy,
          "must make the same calls",
          (world, _) -> {
            try (var odd = RankSetup.of(world, strategy, new CaseInputs(other))) {
              odd.step();
            }
          });
    }
  }

  @Test
  void aDifferentLayoutFailsEveryRank() {
    failEveryRank(
        Strategy.ULYSSES,
        "zigzag",
        (_, setup) ->
            new RankSetup(
                    setup.attention(), TokenLayout.zigzag(12, RANKS), setup.mine(), setup.arena())
                .step());
  }

  @Test
  void aDifferentSettingFailsEveryRank() {
    failEveryRank(
        Strategy.USP,
        "usp with a ring of 3",
        (world, setup) ->
            new RankSetup(
                    SequenceParallelAttention.usp(world, RANKS),
                    setup.layout(),
                    setup.mine(),
                    setup.arena())
                .step());
  }

  @Test
  void aDifferentStrategyFailsEveryRank() {
    failEveryRank(
        Strategy.ULYSSES,
        "ring forward",
        (world, setup) ->
            new RankSetup(
                    SequenceParallelAttention.ring(world),
                    setup.layout(),
                    setup.mine(),
                    setup.arena())
                .step());
  }

  @ParameterizedTest
  @EnumSource(mode = EnumSource.Mode.EXCLUDE, names = "COLAI")
  void aDifferentCallFailsEveryRank(Strategy strategy) {
    failEveryRank(
        strategy,
        "backward from saved tensors",
        (_, setup) -> setup.backwardFrom(setup.forwardOnly()));
  }

  /** Runs a step on the other ranks, and returns what the culprit's own work threw. */
  private static Throwable failEveryRank(
      Strategy strategy, String message, BiConsumer<Communicator, RankSetup> culprit) {
    List<Device> devices = Stream.generate(Device::openCpu).limit(RANKS).toList();
    List<Communicator> worlds =
        Ranks.of(RANKS).withDevices(devices::get).withTimeout(Duration.ofSeconds(30)).connect();
    Throwable[] thrown = new Throwable[RANKS];
    // Ranks.run would abort the communicator itself, and so hide it if attention failed to.
    try (var threads = Executors.newFixedThreadPool(RANKS)) {
      for (Communicator world : worlds) {
        threads.execute(
            () -> {
              try (var setup = RankSetup.of(world, strategy, INPUTS)) {
                thrown[world.rank()] =
                    catchThrowable(
                        world.rank() == CULPRIT ? () -> culprit.accept(world, setup) : setup::step);
              }
            });
      }
    }
    worlds.forEach(Communicator::close);
    for (int rank = 0; rank < RANKS; rank++) {
      assertThat(thrown[rank]).as("rank %d", rank).hasMessageContaining(message);
      if (rank != CULPRIT) {
        assertThat(thrown[rank])
            .hasMessageContaining("Rank " + CULPRIT)
            .isInstanceOfSatisfying(
                RankFailedException.class, e -> assertThat(e.rank()).isEqualTo(CULPRIT));
      }
      assertThat(devices.get(rank).memory().liveBytes()).as("live bytes of rank %d", rank).isZero();
      devices.get(rank).close();
    }
    return thrown[CULPRIT];
  }
}
