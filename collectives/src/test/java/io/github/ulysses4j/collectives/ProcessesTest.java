package io.github.ulysses4j.collectives;

import static io.github.ulysses4j.collectives.Fixtures.failureOf;
import static io.github.ulysses4j.collectives.Fixtures.onEachRank;
import static io.github.ulysses4j.collectives.Fixtures.vector;
import static io.github.ulysses4j.collectives.Fixtures.waitFor;
import static io.github.ulysses4j.collectives.Fixtures.waitUntil;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatNoException;

import io.github.ulysses4j.bindings.nccl.NcclComm;
import io.github.ulysses4j.bindings.nccl.NcclReduction;
import io.github.ulysses4j.bindings.nccl.NcclType;
import io.github.ulysses4j.bindings.nccl.raw.nccl_h;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Phaser;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What the form for processes offers beyond the contract. Its ranks are threads here. */
@Timeout(60)
@NeedsGpu(devices = 3, nccl = true)
class ProcessesTest {
  private static final Duration SHORT = Duration.ofMillis(200);
  private static final Duration LONG = Duration.ofSeconds(30);

  @RegisterExtension final GpuFixture gpus = new GpuFixture();
  private final Processes options = Processes.defaults().withTimeout(LONG);
  private final Worlds worlds =
      new Worlds((ranks, timeout) -> GpuFixture.asProcesses(gpus.openEach(ranks), timeout), false);

  @Test
  void theIdTravelsThroughAnotherCommunicator() {
    List<CudaDevice> devices = gpus.openEach(3);
    assertThat(Ranks.call(3, host -> sumOfRanks(options.connect(devices.get(host.rank()), host))))
        .containsExactly(3f, 3f, 3f);
  }

  @Test
  void theIdTravelsThroughAFileAsOftenAsNeeded(@TempDir Path directory) {
    List<CudaDevice> devices = gpus.openEach(3);
    for (int lap = 0; lap < 2; lap++) {
      assertThat(
              onEachRank(3, r -> sumOfRanks(options.connect(devices.get(r), r, 3, directory, "j"))))
          .containsExactly(3f, 3f, 3f);
    }
    assertThat(directory).isEmptyDirectory();
  }

  @Test
  void aRankThatNeverJoinsEndsInAnException() {
    CudaDevice device = gpus.open(0);
    assertThat(
            failureOf(
                () -> options.withTimeout(SHORT).connect(device, 0, 2, Processes.newNcclId())))
        .hasMessageContainingAll("Rank 0 of 2 could not connect", "timed out");
  }

  @Test
  void refusesABadRankOrId() {
    CudaDevice device = gpus.open(0);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> options.connect(device, 2, 2, Processes.newNcclId()))
        .withMessageContaining("The rank is 2 and the size 2");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> options.connect(device, 0, 2, new byte[5]))
        .withMessageContaining("5 bytes");
  }

  @Test
  void aRankRunsAheadOfAPeerThatHasNotCome() {
    var ahead = new CountDownLatch(1);
    worlds.run(
        2,
        (world, arena) -> {
          Tensor values = vector(arena, 4).fill(1);
          if (world.rank() == 1) {
            waitFor(ahead);
          }
          for (int step = 0; step < 3; step++) {
            world.agree("step " + step);
            world.allReduce(values).await();
          }
          ahead.countDown();
          assertThat(values.toFloatArray()).containsOnly(8);
        });
  }

  @Test
  void aDifferenceIsFoundAfterTheFingerprintsSlotsHaveBeenReused() {
    worlds.run(
        2,
        (world, _) -> {
          for (int step = 0; step < 300; step++) {
            world.agree("step " + step);
          }
          world.synchronize();
          String last = "x".repeat(2000) + world.rank();
          assertThat(worlds.failureOf(world, () -> world.agree(last)))
              .hasMessageContainingAll("Rank 1 called agree(\"xxx", "but rank 0 called");
        });
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aHostWaitBehindALatePeerThrowsInsteadOfGivingWrongData(boolean download) {
    var failed = new CountDownLatch(1);
    worlds.run(
        2,
        SHORT,
        (world, arena) -> {
          if (world.rank() == 0) {
            Tensor values = vector(arena, 4);
            var failure =
                failureOf(
                    () -> {
                      world.exchange(new Transfers().receive(1, values)).await();
                      if (download) {
                        values.toFloatArray();
                      } else {
                        world.device().synchronize();
                      }
                    });
            assertThat(failure)
                .hasMessageContainingAll("timed out in exchange", "0.2 s for rank 1");
            assertThat(failure.rank()).isOne();
            failureOf(values::toFloatArray);
            world.close();
            assertThat(values.fill(2).toFloatArray()).as("the device lives on").containsOnly(2);
            failed.countDown();
          }
          waitFor(failed);
        });
  }

  @Test
  void closeThrowsAFailureThatNothingElseHasTold() {
    List<Communicator> ranks = GpuFixture.asProcesses(gpus.openEach(2), Duration.ofSeconds(1));
    try (var arena = TensorArena.on(ranks.getFirst().device())) {
      Tensor values = vector(arena, 4);
      Runnable careless =
          () -> {
            try (Communicator world = ranks.getFirst()) {
              world.broadcast(values, 1);
            }
          };
      assertThat(failureOf(careless)).hasMessageContaining("timed out in broadcast");
      ranks.forEach(Communicator::close);
    }
  }

  @Test
  void anIdleWorldClosesWhileAnotherWaitsForAPeer() {
    List<CudaDevice> devices = gpus.openEach(2);
    List<Communicator> idle = GpuFixture.asProcesses(devices, LONG);
    List<Communicator> busy = GpuFixture.asProcesses(devices, LONG);
    idle.stream().map(Communicator::barrier).toList().forEach(Handle::await);
    busy.getFirst().agree("step");
    assertThatNoException().isThrownBy(() -> idle.forEach(Communicator::close));
    busy.getLast().agree("step");
    assertThatNoException().isThrownBy(() -> busy.forEach(Communicator::synchronize));
    busy.forEach(Communicator::close);
  }

  /** Rank 1's stream is stuck behind another communicator, whose peer comes only afterwards. */
  @Test
  void threadsTimeOutOnAPeersGpuThatIsStuck() {
    List<CudaDevice> devices = gpus.openEach(3);
    List<NcclComm> stuck = callersComms(devices.subList(1, 3));
    List<Communicator> ranks =
        Ranks.of(2)
            .withNccl()
            .withTimeout(Duration.ofSeconds(2))
            .withDevices(devices::get)
            .connect();
    List<Tensor> values =
        devices.stream().map(each -> vector(gpus.own(TensorArena.on(each)), 1)).toList();
    // Connects the two, which needs both hosts.
    onEachRank(2, r -> sum(stuck.get(r), devices.get(r + 1), values.get(r + 1)));
    sum(stuck.getFirst(), devices.get(1), values.get(1));
    ranks.forEach(rank -> rank.broadcast(values.get(rank.rank()), 1));
    var failure = failureOf(ranks.getFirst()::synchronize);
    assertThat(failure).hasMessageContainingAll("timed out in broadcast", "2 s for rank 1");
    sum(stuck.getLast(), devices.get(2), values.get(2));
    failureOf(ranks.getLast()::synchronize);
    ranks.forEach(Communicator::close);
    stuck.forEach(NcclComm::leave);
  }

  /** Another communicator, whose peer is late on purpose, stands in for a long kernel. */
  @Test
  void timeSpentOnARanksEarlierWorkDoesNotCount() {
    Duration timeout = Duration.ofSeconds(1);
    List<CudaDevice> devices = gpus.openEach(3);
    List<Communicator> pair = GpuFixture.asProcesses(devices.subList(0, 2), timeout);
    List<NcclComm> slow = callersComms(devices);
    var issued = new Phaser(3);
    onEachRank(
        3,
        rank -> {
          CudaDevice device = devices.get(rank);
          try (var arena = TensorArena.on(device);
              NcclComm comm = slow.get(rank)) {
            Tensor value = vector(arena, 1).fill(1);
            if (rank == 2) {
              issued.arriveAndAwaitAdvance();
              LockSupport.parkNanos(2 * timeout.toNanos());
            }
            sum(comm, device, value);
            if (rank < 2) {
              try (Communicator world = pair.get(rank)) {
                world.allReduce(value).await();
                issued.arrive();
                world.synchronize();
              }
            }
            assertThat(value.toFloatArray()).containsExactly(rank < 2 ? 6 : 3);
            return rank;
          }
        });
  }

  @Test
  void twoWorldsOnOneDeviceKeepTheOrderOfTheirCalls() {
    List<CudaDevice> devices = gpus.openEach(2);
    List<Communicator> others = GpuFixture.asProcesses(devices, LONG);
    new Worlds((_, timeout) -> GpuFixture.asProcesses(devices, timeout), false)
        .run(
            2,
            (world, arena) -> {
              try (Communicator other = others.get(world.rank())) {
                Tensor first = vector(arena, 3).fill(1);
                Tensor second = vector(arena, 5).fill(1);
                for (int i = 0; i < 8; i++) {
                  world.allReduce(first);
                  other.allReduce(second);
                }
                other.synchronize();
                world.synchronize();
                assertThat(first.toFloatArray()).containsOnly(256);
                assertThat(second.toFloatArray()).containsOnly(256);
              }
            });
  }

  @Test
  void anAdoptedCommunicatorStaysTheCallers() {
    List<CudaDevice> devices = gpus.openEach(3);
    List<NcclComm> comms = callersComms(devices);
    List<Float> sums =
        onEachRank(
            3,
            rank -> {
              CudaDevice device = devices.get(rank);
              try (NcclComm comm = comms.get(rank);
                  var arena = TensorArena.on(device)) {
                Tensor value = vector(arena, 1);
                value.fill(sumOfRanks(options.adopt(device, comm.handle())));
                sum(comm, device, value);
                return value.toFloatArray()[0];
              }
            });
    assertThat(sums).containsExactly(9f, 9f, 9f);
  }

  @Test
  @NeedsGpu(devices = 2, nccl = true, emulator = true)
  void aFailureAbortsAnAdoptedCommunicator() {
    List<CudaDevice> devices = gpus.openEach(2);
    long handles = Emulator.counter("liveHandles");
    byte[] id = Processes.newNcclId();
    List<Communicator> ranks =
        onEachRank(
            2,
            rank -> {
              MemorySegment comm = blockingComm(devices.get(rank), id, rank);
              // The later rank must be able to allocate, though the other's kernel waits for it.
              LockSupport.parkNanos(rank * SHORT.toNanos());
              return new Processes(SHORT, LONG).adopt(devices.get(rank), comm);
            });
    assertThat(failureOf(() -> ranks.getFirst().barrier().await()))
        .hasMessageContaining("timed out");
    waitUntil(() -> Emulator.counter("liveHandles") == handles + 1);
    ranks.getLast().abort(new IllegalStateException("disk full"));
    ranks.forEach(Communicator::close);
    assertThat(Emulator.counter("liveHandles")).isEqualTo(handles);
    ranks.forEach(rank -> failureOf(rank::checkHealthy));
  }

  private static MemorySegment blockingComm(CudaDevice device, byte[] id, int rank) {
    try (var arena = Arena.ofConfined()) {
      MemorySegment out = arena.allocate(ValueLayout.ADDRESS);
      MemorySegment bytes = arena.allocateFrom(ValueLayout.JAVA_BYTE, id);
      int status =
          device.context().callBlocking(() -> nccl_h.ncclCommInitRank(out, 2, bytes, rank));
      assertThat(status).isZero();
      return out.get(ValueLayout.ADDRESS, 0);
    }
  }

  private static List<NcclComm> callersComms(List<CudaDevice> devices) {
    byte[] id = Processes.newNcclId();
    int size = devices.size();
    return onEachRank(size, r -> NcclComm.init(devices.get(r).context(), id, r, size, LONG));
  }

  private static Tensor sum(NcclComm comm, CudaDevice device, Tensor value) {
    long at = device.addressOf(value);
    comm.allReduce(at, at, 1, NcclType.F32, NcclReduction.SUM, device.stream());
    return value;
  }

  private static float sumOfRanks(Communicator owned) {
    try (owned) {
      float[] value = {owned.rank()};
      owned.allReduce(Tensor.wrap(value, 1)).await();
      return value[0];
    }
  }
}
