package io.github.ulysses4j.bindings.nccl;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assertions.assertAll;

import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.CudaStream;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.bindings.nccl.raw.nccl_h;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.ArrayList;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;

/** One rank of a test, on the GPU with its number. */
final class NcclTestRank {
  static final Duration LONG_TIMEOUT = Duration.ofSeconds(60);

  /** What each rank does. */
  interface Body {
    void run(NcclTestRank rank) throws Exception;
  }

  final int number;
  final int size;
  final byte[] id;
  final CudaContext context;
  final CudaStream stream;
  private final CyclicBarrier barrier;

  /** Allocated first, since an allocation can wait for a peer that is waiting for this rank. */
  private final long scratch;

  private NcclTestRank(int number, byte[] id, CudaContext context, CyclicBarrier barrier) {
    this.number = number;
    this.size = barrier.getParties();
    this.id = id;
    this.context = context;
    this.stream = context.createStream();
    this.barrier = barrier;
    this.scratch = context.allocate(Integer.BYTES).address();
  }

  static void run(int size, Body body) throws Exception {
    run(size, Thread.ofPlatform().daemon(), body);
  }

  static void run(int size, Thread.Builder kind, Body body) throws Exception {
    byte[] id = Nccl.uniqueId();
    var barrier = new CyclicBarrier(size);
    try (var threads = Executors.newThreadPerTaskExecutor(kind.factory())) {
      var ranks = new ArrayList<Future<?>>();
      for (Gpu gpu : Cuda.devices().subList(0, size)) {
        ranks.add(
            threads.submit(
                () -> {
                  try (var context = CudaContext.retainPrimary(gpu)) {
                    body.run(new NcclTestRank(gpu.ordinal(), id, context, barrier));
                  }
                  assertThat(CudaContext.current()).isEmpty();
                  return null;
                }));
      }
      assertAll(ranks.stream().map(rank -> rank::get));
    }
  }

  NcclComm join() {
    return NcclComm.init(context, id, number, size, LONG_TIMEOUT);
  }

  /** Joins by raw calls, as another library would, in blocking mode. */
  MemorySegment joinRaw() {
    try (var arena = Arena.ofConfined()) {
      MemorySegment out = arena.allocate(ADDRESS);
      MemorySegment uniqueId = arena.allocateFrom(JAVA_BYTE, id);
      NcclException.check(
          context.call(() -> nccl_h.ncclCommInitRank(out, size, uniqueId, number)),
          "ncclCommInitRank");
      return out.get(ADDRESS, 0);
    }
  }

  void barrier() throws Exception {
    barrier.await(LONG_TIMEOUT.toSeconds(), TimeUnit.SECONDS);
  }

  long bufferOf(int... values) {
    long address = context.allocate((long) values.length * Integer.BYTES).address();
    stream.upload(address, MemorySegment.ofArray(values));
    return address;
  }

  int[] read(NcclComm comm, long address, int count) {
    comm.synchronize(stream);
    int[] values = new int[count];
    stream.download(MemorySegment.ofArray(values), address);
    return values;
  }

  /** Returns the sum of one value from each rank. */
  int sum(NcclComm comm, int value) {
    stream.fillInts(scratch, value, 1);
    comm.allReduce(scratch, scratch, 1, NcclType.INT32, NcclReduction.SUM, stream);
    return read(comm, scratch, 1)[0];
  }
}
