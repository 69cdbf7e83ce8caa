package io.github.ulysses4j.collectives.queue;

import static io.github.ulysses4j.collectives.Fixtures.assertNumbered;
import static io.github.ulysses4j.collectives.Fixtures.numbered;
import static io.github.ulysses4j.collectives.Fixtures.perRank;
import static io.github.ulysses4j.collectives.Fixtures.strided;
import static io.github.ulysses4j.collectives.Fixtures.vector;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.CudaFunction;
import io.github.ulysses4j.bindings.cuda.Dim3;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Fixtures;
import io.github.ulysses4j.collectives.GpuFixture;
import io.github.ulysses4j.collectives.GpuTransport;
import io.github.ulysses4j.collectives.Handle;
import io.github.ulysses4j.collectives.Meter;
import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.collectives.Worlds;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Phaser;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BiFunction;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** What every transport does on GPUs, beyond the contract. */
@Timeout(60)
@NeedsGpu(devices = 4, nccl = true)
class StreamOrderTest {
  @RegisterExtension final GpuFixture gpus = new GpuFixture();

  @ParameterizedTest
  @EnumSource(mode = EnumSource.Mode.EXCLUDE, names = "LINK") // its host moves the bytes
  @NeedsGpu(devices = 4, nccl = true, emulator = true)
  void aWarmStepNeitherWaitsForTheGpuNorAllocates(GpuTransport transport) {
    List<Long> counts =
        countDuring(
            transport,
            List.of("hostWaits", "allocations"),
            (world, arena) -> {
              var send = perRank(world, _ -> strided(arena, 4, 3));
              var receive = perRank(world, _ -> strided(arena, 4, 3));
              var ring =
                  new Transfers()
                      .send((world.rank() + 1) % 4, send.getFirst())
                      .receive((world.rank() + 3) % 4, receive.getFirst());
              Tensor sum = vector(arena, 10).fill(0);
              return () -> {
                for (int step = 0; step < 20; step++) {
                  world.agree("step");
                  world.allToAll(send, receive).await();
                  world.exchange(ring).await();
                  world.allReduce(sum).await();
                }
              };
            });
    assertThat(counts).containsExactly(0L, 0L);
  }

  @ParameterizedTest
  @CsvSource({
    "THREADS, true, true, 1",
    "NCCL_THREADS, false, false, 0",
    "NCCL_THREADS, true, true, 2",
    "NCCL_PROCESSES, false, false, 0",
    "NCCL_PROCESSES, true, false, 1",
    "NCCL_PROCESSES, true, true, 2"
  })
  @NeedsGpu(devices = 4, nccl = true, emulator = true)
  void anAllToAllLaunchesAtMostOneKernelOnEachSide(
      GpuTransport transport, boolean stridedSends, boolean stridedReceives, long kernels) {
    List<Long> counts =
        countDuring(
            transport,
            List.of("launches"),
            (world, arena) -> {
              var transfers = new Transfers();
              for (int peer = 0; peer < 4; peer++) {
                for (DType dtype : List.of(DType.BF16, DType.BF16, DType.F32)) {
                  transfers.send(peer, matrix(arena, dtype, stridedSends));
                  transfers.receive(peer, matrix(arena, dtype, stridedReceives));
                }
              }
              return () -> world.allToAll(transfers).await();
            });
    assertThat(counts).containsExactly(4 * kernels);
  }

  /** The emulator runs the sender's GPU to its end before anything makes the receiver's GPU run. */
  @ParameterizedTest
  @EnumSource
  void aSentBlockIsNotReusedUntilItHasBeenRead(GpuTransport transport) {
    var phases = new Phaser(2);
    worlds(transport)
        .run(
            2,
            (world, arena) -> {
              Tensor view = numbered(vector(arena, 100), world.rank() + 5);
              Handle handle = world.broadcast(view, 0);
              if (world.rank() == 0) {
                arena.release(view);
                handle.await();
                assertThat(vector(arena, 100).toFloatArray()).containsOnly(-1);
              }
              phases.arriveAndAwaitAdvance();
              handle.await();
              if (world.rank() == 1) {
                assertNumbered(view, 5);
              }
            });
  }

  @ParameterizedTest
  @EnumSource
  void pinnedTensorsTravelToo(GpuTransport transport) {
    // Pinning may wait for this process's NCCL kernels, and here the "processes" share one.
    var allocated = new Phaser(2);
    worlds(transport)
        .run(
            2,
            (world, _) -> {
              try (var pinned = TensorArena.on(((CudaDevice) world.device()).pinned())) {
                Tensor values = strided(pinned, 3, 4).fill(world.rank() + 1);
                allocated.arriveAndAwaitAdvance();
                world.allReduce(values).await();
                assertThat(values.toFloatArray()).containsOnly(3);
              }
            });
  }

  @ParameterizedTest
  @EnumSource
  void theMeterCountsTheTimeThatTheStreamStoodStill(GpuTransport transport) {
    worlds(transport)
        .run(
            2,
            (world, arena) -> {
              Tensor view = vector(arena, 1000);
              world.allReduce(view).await();
              world.device().synchronize();
              Meter meter = world.meter();
              assertThat(meter.idleNanos() + meter.communicationNanos()).isPositive();
            });
  }

  @ParameterizedTest
  @EnumSource
  void worksOnACallersStreamsInThePrimaryContexts(GpuTransport transport) {
    IntFunction<CudaContext> primary =
        rank -> gpus.own(CudaContext.retainPrimary(Cuda.device(rank)));
    List<CudaDevice> devices = onCallersStreams(4, primary);
    new Worlds((_, timeout) -> transport.connect(devices, timeout))
        .run(
            4,
            (world, arena) -> {
              Tensor values = strided(arena, 3, 4).fill(world.rank());
              world.allReduce(values).await();
              assertThat(values.toFloatArray()).containsOnly(6);
              assertThat(CudaContext.current()).isEmpty();
              if (world.rank() == 0 && Emulator.isActive() && transport != GpuTransport.LINK) {
                assertThat(MemoryInternals.INTERNALS.canAddress(devices.getLast(), values))
                    .as("peer access")
                    .isTrue();
              }
            });
  }

  @ParameterizedTest
  @EnumSource(names = {"NCCL_THREADS", "NCCL_PROCESSES"})
  void ncclRefusesAContextThatIsNotThePrimary(GpuTransport transport) {
    List<CudaDevice> devices = onCallersStreams(2, gpus::newContext);
    assertThatThrownBy(() -> transport.connect(devices, Duration.ofSeconds(30)))
        .hasMessageContainingAll("only in the primary", "without withNccl");
  }

  /** On hardware, such a fault would ruin the GPU for every later test of this process. */
  @ParameterizedTest
  @EnumSource
  @NeedsGpu(nccl = true, emulator = true)
  void aFaultOfOneGpuFailsEveryRankAndLetsThemClose(GpuTransport transport) {
    List<CudaDevice> devices = gpus.openEach(2);
    String ptx = ".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry boom() { trap; }";
    CudaFunction boom = devices.getLast().load(ptx.getBytes(UTF_8)).function("boom");
    new Worlds((_, timeout) -> transport.connect(devices, timeout))
        .run(
            2,
            Duration.ofSeconds(transport.meetsOnHost() ? 30 : 1),
            (world, arena) -> {
              Tensor values = vector(arena, 4);
              if (world.rank() == 1) {
                boom.launch(devices.getLast().stream(), Dim3.of(1), Dim3.of(1), 0);
              }
              assertThatThrownBy(
                      () -> {
                        world.allReduce(values).await();
                        world.synchronize();
                        world.barrier().await();
                      })
                  .isInstanceOf(RankFailedException.class);
            });
    assertThat(Emulator.takeReports()).anyMatch(report -> report.contains("boom"));
  }

  @Test
  void ranksOnTheCpuAndOnGpusShareAWorld() {
    List<float[]> sums =
        Ranks.of(3)
            .withDevices(rank -> rank == 0 ? Device.cpu() : gpus.open(rank))
            .call(
                world -> {
                  try (var arena = TensorArena.on(world.device())) {
                    Tensor values = strided(arena, 2, 4).fill(1 << world.rank());
                    world.allReduce(values).await();
                    return values.toFloatArray();
                  }
                });
    assertThat(sums).allSatisfy(sum -> assertThat(sum).containsOnly(7));
  }

  /** The late rank's allocation would wait for any NCCL kernel that is waiting for that rank. */
  @ParameterizedTest
  @CsvSource({"2, true", "4, false"})
  void aRankThatComesLateAndAllocatesFirstHoldsUpNobodyForEver(int ranks, boolean allToAll) {
    var issued = new Phaser(ranks);
    worlds(GpuTransport.NCCL_THREADS)
        .run(
            ranks,
            (world, arena) -> {
              int me = world.rank();
              int from = (me + ranks - 1) % ranks;
              IntFunction<Tensor> sentBy = rank -> vector(arena, rank == 1 ? 0 : 50);
              Tensor received = sentBy.apply(from);
              var transfers =
                  new Transfers()
                      .send((me + 1) % ranks, numbered(sentBy.apply(me), me))
                      .receive(from, received);
              if (me == 1) {
                issued.arriveAndAwaitAdvance();
                LockSupport.parkNanos(
                    Duration.ofMillis(100).toNanos()); // five times as long as matches linger
                var context = ((CudaDevice) world.device()).context();
                context.allocate(1 << 20).close();
                context.allocatePinned(1 << 20).close();
              }
              Handle handle = allToAll ? world.allToAll(transfers) : world.exchange(transfers);
              if (me != 1) {
                issued.arrive();
              }
              handle.await();
              assertNumbered(received, from);
            });
  }

  @Test
  void oneThreadCanCloseEveryNcclRankInTurn() {
    List<Communicator> ranks = Ranks.of(3).withNccl().connect();
    ranks.stream().map(Communicator::barrier).toList().forEach(Handle::await);
    assertThat(ranks)
        .map(rank -> rank.device().toString())
        .containsExactly("cuda:0", "cuda:1", "cuda:2");
    ranks.forEach(Communicator::close);
    ranks.forEach(Communicator::checkHealthy);
  }

  @Test
  void ncclRefusesRanksWithoutAGpuOfTheirOwn() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Ranks.of(CudaDevice.count() + 1).withNccl().connect())
        .withMessageContaining("NCCL needs a GPU for each rank");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Ranks.of(2).withNccl().withDevices(_ -> Device.cpu()).connect())
        .withMessageContaining("is cpu, but NCCL needs a CudaDevice");
    assertThat(Fixtures.failureOf(Ranks.of(2).withNccl().withDevices(_ -> gpus.open(0))::connect))
        .hasMessageContaining("without withNccl, ranks can share one");
    if (Emulator.isActive()) {
      Emulator.takeReports();
    }
  }

  /** Returns how far some of the emulator's counters move in the second run of a step. */
  private List<Long> countDuring(
      GpuTransport transport,
      List<String> counters,
      BiFunction<Communicator, TensorArena, Runnable> plan) {
    List<List<Long>> readings = new ArrayList<>();
    var together =
        new Phaser(4) {
          @Override
          protected boolean onAdvance(int phase, int parties) {
            readings.add(counters.stream().map(Emulator::counter).toList());
            return false;
          }
        };
    worlds(transport)
        .run(
            4,
            (world, arena) -> {
              Runnable step = plan.apply(world, arena);
              step.run();
              world.device().synchronize();
              together.arriveAndAwaitAdvance();
              step.run();
              together.arriveAndAwaitAdvance();
              world.synchronize();
            });
    return IntStream.range(0, counters.size())
        .mapToObj(i -> readings.get(1).get(i) - readings.get(0).get(i))
        .toList();
  }

  private static Tensor matrix(TensorArena arena, DType dtype, boolean transposed) {
    Tensor square = arena.allocate(dtype, 6, 6).fill(1);
    return transposed ? square.transpose(0, 1) : square;
  }

  private Worlds worlds(GpuTransport transport) {
    return new Worlds(
        (ranks, timeout) -> transport.connect(gpus.openEach(ranks), timeout),
        transport.meetsOnHost());
  }

  private List<CudaDevice> onCallersStreams(int ranks, IntFunction<CudaContext> contexts) {
    return IntStream.range(0, ranks)
        .mapToObj(rank -> gpus.own(CudaDevice.open(gpus.own(contexts.apply(rank).createStream()))))
        .toList();
  }
}
