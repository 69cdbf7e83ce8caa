package io.github.ulysses4j.bindings.nccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/**
 * Timeouts, interrupts and aborts. A case that leaves a GPU or a call waiting runs only on the
 * emulator, where that is harmless.
 */
@NeedsGpu(nccl = true)
@Timeout(value = 180, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class NcclFailureTest {
  private static final Duration SHORT_TIMEOUT = Duration.ofMillis(200);

  private long handles;

  @BeforeEach
  void countHandles() {
    handles = liveHandles();
  }

  @AfterEach
  void everyCommunicatorWasFreed() {
    assertThat(liveHandles()).isEqualTo(handles);
  }

  @Test
  void initWithoutItsPeerTimesOut() throws Exception {
    NcclTestRank.run(
        1,
        rank ->
            assertThatExceptionOfType(NcclTimeoutException.class)
                .isThrownBy(() -> NcclComm.init(rank.context, rank.id, 0, 2, SHORT_TIMEOUT))
                .withMessageContainingAll("ncclCommInitRankConfig", "timed out after 0.2 s"));
  }

  @ParameterizedTest(name = "virtual thread: {0}")
  @ValueSource(booleans = {false, true})
  void interruptEndsInitAndStaysSet(boolean virtual) throws Exception {
    NcclTestRank.run(
        1,
        virtual ? Thread.ofVirtual() : Thread.ofPlatform(),
        rank -> {
          Thread.currentThread().interrupt();
          assertThatExceptionOfType(NcclException.class)
              .isThrownBy(
                  () -> NcclComm.init(rank.context, rank.id, 0, 2, NcclTestRank.LONG_TIMEOUT))
              .withMessageContaining("interrupted");
          assertThat(Thread.interrupted()).isTrue();
        });
  }

  @Test
  void abortOfAnIdleCommunicatorLeavesTheGpuUsable() throws Exception {
    NcclTestRank.run(
        1,
        rank -> {
          try (var comm = rank.join()) {
            assertThat(rank.sum(comm, 3)).isEqualTo(3);
            comm.abort();
            assertThatIllegalStateException()
                .isThrownBy(() -> rank.sum(comm, 3))
                .withMessageContaining("aborted");
          }
          try (var next =
              NcclComm.init(rank.context, Nccl.uniqueId(), 0, 1, NcclTestRank.LONG_TIMEOUT)) {
            assertThat(rank.sum(next, 4)).isEqualTo(4);
          }
        });
  }

  @Test
  @NeedsGpu(devices = 2, emulator = true)
  void latePeerEndsInAnAbortThatFreesTheStream() throws Exception {
    NcclTestRank.run(
        2,
        rank -> {
          MemorySegment raw = rank.joinRaw();
          try (var warmUp = NcclComm.borrow(rank.context, raw, NcclTestRank.LONG_TIMEOUT)) {
            assertThat(rank.sum(warmUp, 1)).isEqualTo(2);
          }
          try (var comm = NcclComm.borrow(rank.context, raw, SHORT_TIMEOUT)) {
            if (rank.number == 0) {
              assertThatExceptionOfType(NcclTimeoutException.class)
                  .isThrownBy(() -> rank.sum(comm, 1));
              assertThat(comm.isAborted()).isTrue();
              rank.stream.synchronize();
              assertThatIllegalStateException()
                  .isThrownBy(comm::handle)
                  .withCauseInstanceOf(NcclTimeoutException.class);
            }
            rank.barrier();
            comm.abort();
          }
        });
  }

  @Test
  @NeedsGpu(devices = 2, emulator = true)
  void abortFromAnotherThreadEndsACallThatIsWaiting() throws Exception {
    NcclTestRank.run(
        2,
        rank -> {
          try (var comm = rank.join()) {
            rank.barrier();
            if (rank.number == 0) {
              var waiting = new FutureTask<>(() -> catchThrowable(() -> comm.split(0, 0)));
              Thread thread = Thread.ofPlatform().start(waiting);
              while (thread.isAlive() && thread.getState() != Thread.State.TIMED_WAITING) {
                assertThat(comm.asyncError()).isEmpty();
              }
              comm.abort();
              assertThat(waiting.get())
                  .isInstanceOf(IllegalStateException.class)
                  .hasMessageContaining("aborted");
            }
            rank.barrier();
            comm.abort();
          }
        });
  }

  @Test
  @NeedsGpu(emulator = true) // NCCL itself does not check the range
  void aRefusedArgumentEndsOnlyANonBlockingCommunicator() throws Exception {
    NcclTestRank.run(
        1,
        rank -> {
          long address = rank.bufferOf(1);
          try (var blocking =
                  NcclComm.borrow(rank.context, rank.joinRaw(), NcclTestRank.LONG_TIMEOUT);
              var own =
                  NcclComm.init(rank.context, Nccl.uniqueId(), 0, 1, NcclTestRank.LONG_TIMEOUT)) {
            for (NcclComm comm : List.of(blocking, own)) {
              assertThatExceptionOfType(NcclException.class)
                  .isThrownBy(
                      () -> comm.allGather(address, address, 2, NcclType.INT32, rank.stream))
                  .withMessageContaining("ncclInvalidArgument");
            }
            assertThat(own.isAborted()).isTrue();
            assertThat(rank.sum(blocking, 3)).isEqualTo(3);
            blocking.abort();
          }
        });
    assertThat(Emulator.takeReports()).hasSize(2);
  }

  @ParameterizedTest(name = "by leave: {0}")
  @ValueSource(booleans = {false, true})
  @NeedsGpu(devices = 2, emulator = true)
  void threadEndsItsRankWithoutWaitingForItsPeer(boolean leave) throws Exception {
    NcclTestRank.run(
        2,
        rank -> {
          try (var comm = rank.join()) {
            assertThat(rank.sum(comm, 1)).isEqualTo(2);
            for (int turn = 0; turn < 2; turn++) {
              rank.barrier();
              if (turn == rank.number) {
                AutoCloseable end = leave ? comm::leave : comm;
                end.close();
              }
            }
            assertThat(comm.isAborted()).isFalse();
            assertThatIllegalStateException()
                .isThrownBy(comm::handle)
                .withMessageContaining("closed");
          }
        });
  }

  @Test
  @NeedsGpu(devices = 2, emulator = true)
  void blockingCallThatHangsStillTimesOutAndIsAbortedOnceItReturns() throws Exception {
    NcclTestRank.run(
        2,
        rank -> {
          Duration timeout = rank.number == 0 ? SHORT_TIMEOUT : NcclTestRank.LONG_TIMEOUT;
          try (var comm = NcclComm.borrow(rank.context, rank.joinRaw(), timeout)) {
            if (rank.number == 0) {
              assertThatExceptionOfType(NcclTimeoutException.class)
                  .isThrownBy(() -> comm.split(NcclComm.NO_COLOR, 0));
              assertThat(comm.isAborted()).isTrue();
            }
            rank.barrier();
            if (rank.number == 1) {
              assertThat(comm.split(NcclComm.NO_COLOR, 0)).isEmpty();
            }
            comm.abort();
            while (liveHandles() > handles) {
              Thread.sleep(1);
            }
          }
        });
  }

  @Test
  @NeedsGpu(devices = 2, emulator = true)
  void poolAllocationDoesNotWaitBehindAPeersTransfer() throws Exception {
    NcclTestRank.run(
        2,
        rank -> {
          try (var comm = rank.join()) {
            assertThat(rank.sum(comm, 1)).isEqualTo(2);
            if (rank.number == 1) {
              rank.barrier();
            }
            long address = rank.stream.allocate(4);
            rank.stream.fillInts(address, rank.number + 1, 1);
            comm.allReduce(address, address, 1, NcclType.INT32, NcclReduction.SUM, rank.stream);
            if (rank.number == 0) {
              rank.barrier();
            }

            assertThat(rank.read(comm, address, 1)).containsExactly(3);
            rank.stream.free(address);
            rank.stream.synchronize();
          }
        });
  }

  /** Returns the number of live NCCL handles, which only the emulator counts. */
  private static long liveHandles() {
    return Emulator.isActive() ? Emulator.counter("liveHandles") : 0;
  }
}
