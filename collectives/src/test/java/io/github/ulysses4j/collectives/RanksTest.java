package io.github.ulysses4j.collectives;

import static io.github.ulysses4j.collectives.Fixtures.failureOf;
import static io.github.ulysses4j.collectives.Fixtures.vector;
import static io.github.ulysses4j.collectives.Fixtures.waitUntil;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatNoException;

import io.github.ulysses4j.collectives.launch.RankThreads;
import io.github.ulysses4j.collectives.transport.WorldHealth;
import io.github.ulysses4j.collectives.transport.thread.ThreadWorld;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Timeout(60)
class RanksTest {
  private final IllegalStateException cause = new IllegalStateException("disk full");

  @Test
  void returnsResultsByRankIncludingNull() {
    List<String> results = Ranks.call(3, world -> world.rank() == 1 ? null : world.toString());
    assertThat(results).containsExactly("rank 0 of 3", null, "rank 2 of 3");
  }

  @Test
  void runsManyMoreRanksThanCores() {
    List<Float> sums =
        Ranks.call(
            128,
            world -> {
              float[] value = {world.rank()};
              world.allReduce(Tensor.wrap(value, 1)).await();
              return value[0];
            });
    assertThat(sums).hasSize(128).containsOnly(127f * 64);
  }

  @Test
  void leavesNoThreadBehindWhetherItSucceedsOrFails() {
    Ranks.run(4, world -> world.split(0, 0).barrier());
    assertThat(rankThreads()).isEmpty();
    failureOf(() -> Ranks.run(4, world -> throwOnRankOne(world, () -> world.barrier().await())));
    assertThat(rankThreads()).isEmpty();
  }

  @Test
  void throwsTheFirstFailureWithItsCause() {
    var failure =
        failureOf(() -> Ranks.run(3, world -> throwOnRankOne(world, () -> world.agree("step"))));
    assertThat(failure.rank()).isEqualTo(1);
    assertThat(failure).hasMessageContainingAll("Rank 1", "disk full").cause().isSameAs(cause);
  }

  @Test
  void aFailureCancelsAKernelOnAnotherRank() {
    var cancelled = new AtomicBoolean();
    Consumer<Communicator> endless =
        world -> {
          try {
            world.device().workers().forEach(1L << 40, _ -> _ -> LockSupport.parkNanos(100_000));
          } catch (CancellationException e) {
            cancelled.set(true);
            throw e;
          }
        };
    var failure =
        failureOf(() -> Ranks.run(2, world -> throwOnRankOne(world, () -> endless.accept(world))));
    assertThat(failure).cause().isSameAs(cause);
    assertThat(cancelled).isTrue();
  }

  @Test
  void reportsTheFailureOfACallThatNobodyAwaited() {
    Consumer<Communicator> body =
        world -> {
          if (world.rank() == 0) {
            world.barrier();
          }
        };
    assertThat(failureOf(() -> Ranks.run(2, body))).hasMessageContaining("Rank 1 returned");
  }

  @Test
  void givesUpOnARankThatIgnoresItsInterrupt() {
    var release = new CompletableFuture<Void>();
    var health = new WorldHealth();
    List<Device> devices = List.of(Device.cpu(), Device.cpu());
    var world = new ThreadWorld(devices, Duration.ofMinutes(1), health, List.of());
    List<Communicator> communicators =
        IntStream.range(0, 2)
            .mapToObj(rank -> new Communicator(world.connect(rank), Device.cpu(), false))
            .toList();
    var threads = new RankThreads<Boolean>(health, communicators, Duration.ofMillis(20));
    Function<Communicator, Boolean> body =
        rank -> {
          throwOnRankOne(rank, release::join);
          return true;
        };
    assertThat(failureOf(() -> threads.call(body))).cause().isSameAs(cause);
    release.complete(null);
    waitUntil(() -> rankThreads().isEmpty());
  }

  @Test
  void anInterruptOfTheCallerStopsEveryRank() {
    Thread caller = Thread.currentThread();
    Consumer<Communicator> body =
        world -> {
          if (world.rank() == 0) {
            caller.interrupt();
            waitUntil(Thread.currentThread()::isInterrupted);
          }
          world.barrier().await();
        };
    var failure = failureOf(() -> Ranks.run(3, body));
    assertThat(Thread.interrupted()).isTrue();
    assertThat(failure.rank()).isEqualTo(-1);
    assertThat(failure).hasMessageContaining("interrupted");
    assertThat(rankThreads()).isEmpty();
  }

  @Test
  void closesTheDevicesThatItOpened() {
    List<Device> devices = Ranks.call(2, Communicator::device);
    assertThat(devices).doesNotHaveDuplicates();
    assertThatIllegalStateException()
        .isThrownBy(() -> allocateOn(devices.getFirst()))
        .withMessageContaining("closed");
  }

  @Test
  void leavesTheCallersDevicesOpen() {
    try (var first = Device.openCpu();
        var second = Device.openCpu()) {
      List<Device> devices = List.of(first, second);
      assertThat(Ranks.of(2).withDevices(devices::get).call(Communicator::device))
          .isEqualTo(devices);
      devices.forEach(RanksTest::allocateOn);
    }
  }

  @Test
  void aRankAloneStartsNoThreadAndLeavesItsDeviceOpen() {
    try (var device = Device.openCpu()) {
      try (var alone = Communicator.alone(device)) {
        float[] received = new float[1];
        Handle handle =
            alone.allGather(Tensor.wrap(new float[] {3}, 1), List.of(Tensor.wrap(received, 1)));
        assertThat(handle.isDone()).isTrue();
        assertThat(received).containsExactly(3);
        assertThat(rankThreads()).isEmpty();
      }
      allocateOn(device);
    }
  }

  @Test
  void acceptsATimeoutTooLongToCountInNanoseconds() {
    Ranks ranks = Ranks.of(2).withTimeout(Duration.ofSeconds(Long.MAX_VALUE));
    assertThatNoException().isThrownBy(() -> ranks.run(world -> world.agree("step")));
  }

  @ParameterizedTest
  @ValueSource(ints = {-1, 0, 1025})
  void refusesAnImpossibleNumberOfRanks(int ranks) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Ranks.of(ranks))
        .withMessageContaining("ranks is %d, but a world of threads has 1 to 1024", ranks);
  }

  @Test
  void refusesATimeoutOfZero() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Ranks.of(2).withTimeout(Duration.ZERO))
        .withMessageContaining("must be positive");
  }

  private void throwOnRankOne(Communicator world, Runnable otherwise) {
    if (world.rank() == 1) {
      throw cause;
    }
    otherwise.run();
  }

  private static void allocateOn(Device device) {
    try (var arena = TensorArena.on(device)) {
      vector(arena, 1);
    }
  }

  private static List<String> rankThreads() {
    return Thread.getAllStackTraces().keySet().stream()
        .map(Thread::getName)
        .filter(name -> name.matches("ulysses4j-(rank|communication)-.*"))
        .toList();
  }
}
