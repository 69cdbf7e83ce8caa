package io.github.ulysses4j.collectives.transport.nccl;

import static io.github.ulysses4j.collectives.Fixtures.failureOf;
import static io.github.ulysses4j.collectives.Fixtures.numbered;
import static io.github.ulysses4j.collectives.Fixtures.vector;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Fixtures;
import io.github.ulysses4j.collectives.GpuFixture;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.collectives.internal.InternalCalls;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** How processes over NCCL find exchanges that differ. Their hosts run ahead of their GPUs. */
@Timeout(60)
@NeedsGpu(devices = 3, nccl = true)
class ExchangeLabelsTest {
  @RegisterExtension final GpuFixture gpus = new GpuFixture();

  private List<Communicator> ranks = List.of();
  private final List<TensorArena> arenas = new ArrayList<>();

  private void connect(int size) {
    connect(size, Duration.ofSeconds(20));
  }

  private void connect(int size, Duration timeout) {
    List<CudaDevice> devices = gpus.openEach(size);
    ranks = GpuFixture.asProcesses(devices, timeout);
    devices.forEach(device -> arenas.add(gpus.own(TensorArena.on(device))));
  }

  @AfterEach
  void closeRanks() {
    ranks.forEach(rank -> rank.abort(new IllegalStateException("the test is over")));
    ranks.forEach(Communicator::close);
    GpuFixture.forgetNcclReports();
  }

  private Tensor ones(int rank, DType dtype, long... shape) {
    return arenas.get(rank).allocate(dtype, shape).fill(1);
  }

  private void send(int from, int to, Tensor view) {
    ranks.get(from).exchange(new Transfers().send(to, view)).await();
  }

  private void receive(int from, int to, Tensor view) {
    ranks.get(to).exchange(new Transfers().receive(from, view)).await();
  }

  @ParameterizedTest
  @ValueSource(strings = {"synchronize", "device", "close"})
  void everyHostWaitNamesTheSenderOfAnotherType(String wait) {
    connect(3);
    Communicator receiver = ranks.get(1);
    var receives = new Transfers().receive(0, ones(1, DType.F16, 5));
    receiver.exchange(receives.receive(2, ones(1, DType.F16, 5))).await();
    send(0, 1, ones(0, DType.F16, 5));
    send(2, 1, ones(2, DType.BF16, 5));

    var failure =
        failureOf(
            switch (wait) {
              case "synchronize" -> receiver::synchronize;
              case "device" -> receiver.device()::synchronize;
              default -> receiver::close;
            });

    assertThat(failure).hasMessageStartingWith("Rank 2 disagrees with rank 1 in an exchange");
    assertThat(failure.rank()).isEqualTo(2);
  }

  /** The emulator's NCCL reports unequal sizes itself; a real one may deliver the label or hang. */
  @ParameterizedTest
  @ValueSource(ints = {0, 4, 6})
  @NeedsGpu(devices = 2, nccl = true, emulator = true)
  void anotherCountCannotBeDownloaded(int sent) {
    connect(2);
    Tensor received = ones(1, DType.F32, 5);
    receive(0, 1, received);
    ranks.getFirst().exchange(new Transfers().send(1, ones(0, DType.F32, sent)));

    failureOf(received::toFloatArray);
  }

  @Test
  void aSendInAnotherGroupCannotBeDownloaded() {
    connect(2);
    List<Communicator> reversed = Fixtures.onEachRank(2, rank -> ranks.get(rank).split(0, -rank));
    Tensor received = ones(1, DType.F32, 5);
    receive(0, 1, received);
    reversed.getFirst().exchange(new Transfers().send(0, ones(0, DType.F32, 5))).await();

    assertThat(failureOf(received::toFloatArray)).hasMessageContaining("shape, type or group");
  }

  /** Rank 2's own views match. It times out if rank 1 notices in time to send it nothing. */
  @Test
  void wrongDataIsNotPassedDownAPipeline() {
    connect(3, Duration.ofSeconds(3));
    Tensor middle = ones(1, DType.F32, 5);
    Tensor last = ones(2, DType.F32, 5);
    receive(0, 1, middle);
    send(1, 2, middle);
    receive(1, 2, last);
    send(0, 1, ones(0, DType.I32, 5));

    assertThat(failureOf(last::toFloatArray))
        .hasMessageMatching("Rank 1 disagrees with rank 2 .*|.*timed out in exchange.*");
  }

  /**
   * Without labels, no rank fails before the collective, so only the checksum of exchanges is
   * tested.
   */
  @Test
  void theGroupsNextCollectiveFailsEveryRank() {
    connect(3);

    InternalCalls.exchangeAgreed(ranks.get(0), new Transfers().send(1, ones(0, DType.F32, 2, 3)));
    InternalCalls.exchangeAgreed(
        ranks.get(1), new Transfers().receive(0, ones(1, DType.F32, 3, 2)));

    assertThat(Fixtures.onEachRank(3, rank -> failureOf(() -> ranks.get(rank).barrier().await())))
        .allSatisfy(failure -> assertThat(failure).hasMessageContaining("an earlier exchange"));
  }

  @Test
  void viewsOfEveryTypeAndLengthArriveWhole() {
    connect(2);
    var sends = new Transfers();
    var receives = new Transfers();
    List<Tensor> sent = new ArrayList<>();
    List<Tensor> received = new ArrayList<>();
    for (DType dtype : DType.values()) {
      for (int length : new int[] {0, 1, 8, 65}) {
        Tensor values = numbered(vector(arenas.getFirst(), length), sent.size());
        sent.add(arenas.getFirst().allocate(dtype, length).copyFrom(values));
        received.add(arenas.getLast().allocate(dtype, length).fill(0));
        sends.send(1, sent.getLast());
        receives.receive(0, received.getLast());
      }
    }
    ranks.getFirst().exchange(sends).await();
    ranks.getLast().exchange(receives).await();

    for (int i = 0; i < sent.size(); i++) {
      assertThat(received.get(i).toFloatArray()).containsExactly(sent.get(i).toFloatArray());
    }
  }
}
