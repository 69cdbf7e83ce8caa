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
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Most cases run on one rank, and on as many as there are GPUs, up to four. */
@NeedsGpu(nccl = true)
@Timeout(value = 180, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
class NcclCommTest {
  static IntStream sizes() {
    return IntStream.of(1, Math.min(4, Cuda.deviceCount())).distinct();
  }

  @ParameterizedTest
  @MethodSource("sizes")
  void groupedSendsAndReceivesMakeAnAllToAll(int size) throws Exception {
    NcclTestRank.run(size, NcclCommTest::checkAllToAll);
  }

  @ParameterizedTest
  @MethodSource("sizes")
  void groupsWorkOnVirtualThreads(int size) throws Exception {
    NcclTestRank.run(size, Thread.ofVirtual(), NcclCommTest::checkAllToAll);
  }

  @ParameterizedTest
  @MethodSource("sizes")
  void collectivesGiveEachRankItsPart(int size) throws Exception {
    NcclTestRank.run(
        size,
        rank -> {
          int me = rank.number;
          int root = size / 2;
          long from = rank.bufferOf(ints(size, i -> 10 * i + me + 1));
          long to = rank.bufferOf(new int[size]);
          try (var comm = rank.join()) {
            comm.allReduce(from, to, size, NcclType.INT32, NcclReduction.MAX, rank.stream);
            assertThat(rank.read(comm, to, size)).isEqualTo(ints(size, i -> 10 * i + size));
            rank.stream.fillInts(to, 0, size);
            comm.allGather(from, to, 1, NcclType.INT32, rank.stream);
            assertThat(rank.read(comm, to, size)).isEqualTo(ints(size, peer -> peer + 1));
            rank.stream.fillInts(to, 0, size);
            comm.reduceScatter(from, to, 1, NcclType.INT32, NcclReduction.SUM, rank.stream);
            assertThat(rank.read(comm, to, 1)).containsExactly(10 * me * size + sumUpTo(size));
            rank.stream.fillInts(to, 0, size);
            comm.broadcast(me == root ? from : 0, to, size, NcclType.INT32, root, rank.stream);
            assertThat(rank.read(comm, to, size)).isEqualTo(ints(size, i -> 10 * i + root + 1));
          }
        });
  }

  @ParameterizedTest
  @MethodSource("sizes")
  void splitGroupsByColorAndOrdersByKey(int size) throws Exception {
    List<Integer> members = Stream.of(3, 2, 0).filter(member -> member < size).toList();
    NcclTestRank.run(
        size,
        rank -> {
          try (var world = rank.join()) {
            Optional<NcclComm> part =
                world.split(rank.number == 1 ? NcclComm.NO_COLOR : 5, -rank.number);
            assertThat(part.isEmpty()).isEqualTo(rank.number == 1);
            if (part.isPresent()) {
              try (var comm = part.get()) {
                assertThat(comm.size()).isEqualTo(members.size());
                assertThat(comm.rank()).isEqualTo(members.indexOf(rank.number));
                assertThat(rank.sum(comm, rank.number + 1))
                    .isEqualTo(members.stream().mapToInt(member -> member + 1).sum());
              }
            }
            assertThat(world.split(NcclComm.NO_COLOR, 0)).isEmpty();
            assertThat(rank.sum(world, 1)).isEqualTo(size);
          }
        });
  }

  @ParameterizedTest
  @MethodSource("sizes")
  void callersBlockingCommunicatorOutlivesItsBorrower(int size) throws Exception {
    NcclTestRank.run(
        size,
        rank -> {
          MemorySegment raw = rank.joinRaw();
          for (int round = 0; round < 2; round++) {
            try (var comm = NcclComm.borrow(rank.context, raw, NcclTestRank.LONG_TIMEOUT)) {
              assertThat(comm.rank()).isEqualTo(rank.number);
              assertThat(rank.sum(comm, rank.number + 1)).isEqualTo(sumUpTo(size));
            }
          }
          assertThat(rank.context.call(() -> nccl_h.ncclCommDestroy(raw))).isZero();
        });
  }

  @ParameterizedTest
  @MethodSource("sizes")
  void groupWhoseBodyThrowsQueuesNothing(int size) throws Exception {
    NcclTestRank.run(
        size,
        rank -> {
          long address = rank.bufferOf(1);
          var escaped = new AtomicReference<NcclOperations>();
          try (var comm = rank.join()) {
            Consumer<NcclOperations> body =
                group -> {
                  escaped.set(group);
                  group.send(address, 1, NcclType.INT32, (rank.number + 1) % size, rank.stream);
                  group.send(address, 1, NcclType.INT32, size, rank.stream);
                };

            assertThatIllegalArgumentException()
                .isThrownBy(() -> comm.group(body))
                .withMessage("The peer is %d, but must be from 0 to %d.", size, size - 1);
            assertThatIllegalStateException()
                .isThrownBy(() -> escaped.get().send(address, 1, NcclType.INT32, 0, rank.stream))
                .withMessageContaining("has ended");
            assertThat(rank.sum(comm, 1)).isEqualTo(size);
          }
        });
  }

  @Test
  void refusesBadArgumentsAndStaysUsableUntilClosed() throws Exception {
    NcclTestRank.run(
        1,
        rank -> {
          long address = rank.bufferOf(1);
          NcclComm comm = rank.join();
          Map<String, Runnable> refusals =
              Map.of(
                  "The id has 3 bytes",
                      () ->
                          NcclComm.init(rank.context, new byte[3], 0, 1, NcclTestRank.LONG_TIMEOUT),
                  "The rank is 1",
                      () -> NcclComm.init(rank.context, rank.id, 1, 1, NcclTestRank.LONG_TIMEOUT),
                  "must be positive",
                      () -> NcclComm.init(rank.context, rank.id, 0, 1, Duration.ZERO),
                  "ncclComm_t",
                      () ->
                          NcclComm.borrow(
                              rank.context, MemorySegment.NULL, NcclTestRank.LONG_TIMEOUT),
                  "in one group", () -> comm.send(address, 1, NcclType.INT32, 0, rank.stream),
                  "The count is -1",
                      () -> comm.allGather(address, address, -1, NcclType.INT32, rank.stream),
                  "The color is -2", () -> comm.split(-2, 0));
          refusals.forEach(
              (message, call) ->
                  assertThatIllegalArgumentException()
                      .isThrownBy(call::run)
                      .withMessageContaining(message));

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

  @Test
  @NeedsGpu(devices = 2)
  void refusesAContextOrAStreamOfAnotherGpu() throws Exception {
    NcclTestRank.run(
        1,
        rank -> {
          long address = rank.bufferOf(1);
          try (var comm = rank.join();
              var other = CudaContext.retainPrimary(Cuda.device(1))) {
            assertThatIllegalArgumentException()
                .isThrownBy(() -> NcclComm.borrow(other, comm.handle(), NcclTestRank.LONG_TIMEOUT))
                .withMessageContaining("the context is on GPU 1");
            assertThatIllegalArgumentException()
                .isThrownBy(
                    () -> comm.allGather(address, address, 1, NcclType.INT32, other.nullStream()))
                .withMessageContaining("The stream is on GPU 1");
            assertThat(rank.sum(comm, 7)).isEqualTo(7);
          }
        });
  }

  private static void checkAllToAll(NcclTestRank rank) {
    int me = rank.number;
    long from = rank.bufferOf(ints(rank.size, peer -> 10 * me + peer + 1));
    long to = rank.bufferOf(new int[rank.size]);
    try (var comm = rank.join()) {
      comm.group(
          group -> {
            for (int peer = 0; peer < group.size(); peer++) {
              group.send(from + 4L * peer, 1, NcclType.INT32, peer, rank.stream);
              LockSupport.parkNanos(1_000_000);
              group.receive(to + 4L * peer, 1, NcclType.INT32, peer, rank.stream);
            }
          });

      assertThat(rank.read(comm, to, rank.size))
          .isEqualTo(ints(rank.size, peer -> 10 * peer + me + 1));
      assertThat(comm.asyncError()).isEmpty();
    }
  }

  private static int[] ints(int count, IntUnaryOperator value) {
    return IntStream.range(0, count).map(value).toArray();
  }

  private static int sumUpTo(int last) {
    return last * (last + 1) / 2;
  }
}
