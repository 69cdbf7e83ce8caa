package io.github.ulysses4j.bindings.nccl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.nccl.raw.nccl_h;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@NeedsGpu(devices = 4, nccl = true)
@Timeout(value = 180, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class NcclCommTest {
  @ParameterizedTest(name = "virtual threads: {0}")
  @ValueSource(booleans = {false, true})
  void groupedSendsAndReceivesMakeAnAllToAll(boolean virtual) throws Exception {
    TestRank.run(
        4,
        virtual ? Thread.ofVirtual() : Thread.ofPlatform(),
        rank -> {
          int me = rank.number;
          long from = rank.bufferOf(10 * me, 10 * me + 1, 10 * me + 2, 10 * me + 3);
          long to = rank.bufferOf(new int[4]);
          try (var comm = rank.join()) {
            comm.group(
                group -> {
                  for (int peer = 0; peer < group.size(); peer++) {
                    group.send(from + 4L * peer, 1, NcclType.INT32, peer, rank.stream);
                    LockSupport.parkNanos(1_000_000);
                    group.receive(to + 4L * peer, 1, NcclType.INT32, peer, rank.stream);
                  }
                });

            assertThat(rank.read(comm, to, 4)).containsExactly(me, 10 + me, 20 + me, 30 + me);
            assertThat(comm.asyncError()).isEmpty();
          }
        });
  }

  @Test
  void collectivesGiveEachRankItsPart() throws Exception {
    TestRank.run(
        3,
        rank -> {
          int me = rank.number;
          long from = rank.bufferOf(me + 1, me + 11, me + 21);
          long to = rank.bufferOf(new int[3]);
          try (var comm = rank.join()) {
            comm.allReduce(from, to, 3, NcclType.INT32, NcclReduction.MAX, rank.stream);
            assertThat(rank.read(comm, to, 3)).containsExactly(3, 13, 23);
            comm.allGather(from, to, 1, NcclType.INT32, rank.stream);
            assertThat(rank.read(comm, to, 3)).containsExactly(1, 2, 3);
            comm.reduceScatter(from, to, 1, NcclType.INT32, NcclReduction.SUM, rank.stream);
            assertThat(rank.read(comm, to, 1)).containsExactly(6 + 30 * me);
            comm.broadcast(me == 1 ? from : 0, to, 3, NcclType.INT32, 1, rank.stream);
            assertThat(rank.read(comm, to, 3)).containsExactly(2, 12, 22);
          }
        });
  }

  @Test
  void splitGroupsByColorAndOrdersByKey() throws Exception {
    TestRank.run(
        4,
        rank -> {
          try (var world = rank.join()) {
            Optional<NcclComm> part =
                world.split(rank.number == 1 ? NcclComm.NO_COLOR : 5, -rank.number);
            assertThat(part.isEmpty()).isEqualTo(rank.number == 1);
            if (part.isPresent()) {
              try (var comm = part.get()) {
                assertThat(comm.size()).isEqualTo(3);
                assertThat(comm.rank()).isEqualTo(List.of(3, 2, 0).indexOf(rank.number));
                assertThat(rank.sum(comm, rank.number)).isEqualTo(5);
              }
            }
            assertThat(rank.sum(world, 1)).isEqualTo(4);
          }
        });
  }

  @Test
  void callersBlockingCommunicatorOutlivesItsBorrower() throws Exception {
    TestRank.run(
        2,
        rank -> {
          MemorySegment raw = rank.joinRaw();
          for (int round = 0; round < 2; round++) {
            try (var comm = NcclComm.borrow(rank.context, raw, TestRank.PATIENT)) {
              assertThat(comm.rank()).isEqualTo(rank.number);
              assertThat(rank.sum(comm, rank.number + 1)).isEqualTo(3);
            }
          }
          assertThat(rank.context.call(() -> nccl_h.ncclCommDestroy(raw))).isZero();
        });
  }

  @Test
  void groupWhoseBodyThrowsQueuesNothing() throws Exception {
    TestRank.run(
        2,
        rank -> {
          long address = rank.bufferOf(1);
          var escaped = new AtomicReference<NcclOperations>();
          try (var comm = rank.join()) {
            Consumer<NcclOperations> body =
                group -> {
                  escaped.set(group);
                  group.send(address, 1, NcclType.INT32, 1 - rank.number, rank.stream);
                  group.send(address, 1, NcclType.INT32, 2, rank.stream);
                };

            assertThatIllegalArgumentException()
                .isThrownBy(() -> comm.group(body))
                .withMessage("The peer is 2, but must be from 0 to 1.");
            assertThatIllegalStateException()
                .isThrownBy(() -> escaped.get().send(address, 1, NcclType.INT32, 0, rank.stream))
                .withMessageContaining("has ended");
            assertThat(rank.sum(comm, 1)).isEqualTo(2);
          }
        });
  }

  @Test
  void refusesBadArgumentsAndStaysUsableUntilClosed() throws Exception {
    TestRank.run(
        1,
        rank -> {
          long address = rank.bufferOf(1);
          NcclComm comm = rank.join();
          try (var other = CudaContext.retainPrimary(Cuda.device(1))) {
            Map<String, Runnable> refusals =
                Map.of(
                    "The id has 3 bytes",
                        () -> NcclComm.init(rank.context, new byte[3], 0, 1, TestRank.PATIENT),
                    "The rank is 1",
                        () -> NcclComm.init(rank.context, rank.id, 1, 1, TestRank.PATIENT),
                    "must be positive",
                        () -> NcclComm.init(rank.context, rank.id, 0, 1, Duration.ZERO),
                    "ncclComm_t",
                        () -> NcclComm.borrow(rank.context, MemorySegment.NULL, TestRank.PATIENT),
                    "the context is on GPU 1",
                        () -> NcclComm.borrow(other, comm.handle(), TestRank.PATIENT),
                    "in one group", () -> comm.send(address, 1, NcclType.INT32, 0, rank.stream),
                    "The count is -1",
                        () -> comm.allGather(address, address, -1, NcclType.INT32, rank.stream),
                    "The stream is on GPU 1",
                        () ->
                            comm.allGather(address, address, 1, NcclType.INT32, other.nullStream()),
                    "The color is -2", () -> comm.split(-2, 0));
            refusals.forEach(
                (message, call) ->
                    assertThatIllegalArgumentException()
                        .isThrownBy(call::run)
                        .withMessageContaining(message));
          }

          assertThat(rank.sum(comm, 7)).isEqualTo(7);
          comm.close();
          comm.close();
          comm.abort();
          assertThat(comm.isAborted()).isFalse();
          assertThatIllegalStateException()
              .isThrownBy(comm::asyncError)
              .withMessageContaining("closed");
        });
  }
}
