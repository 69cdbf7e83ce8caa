package io.github.ulysses4j.collectives.transport.nccl;

import io.github.ulysses4j.bindings.nccl.NcclComm;
import io.github.ulysses4j.bindings.nccl.NcclType;
import io.github.ulysses4j.collectives.transport.ThreadSupport;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import java.util.stream.IntStream;

/**
 * A new NCCL communicator's first transfer, between all pairs of ranks. NCCL connects two ranks at
 * their first transfer. That blocks the host and allocates, so it must not happen inside a step.
 *
 * <p>The transfer also shows which ranks share this process. Those ranks wait for each other in
 * {@link #close}. Until then none of them has a waiting kernel, so each may allocate safely. One
 * thread uses an instance.
 */
final class NcclWarmup implements AutoCloseable {
  private record LocalRanks(List<CudaDevice> devices, CountDownLatch ready) {}

  /** Each rank sends its process's id and a random number. Rank 0's number is the world's id. */
  private static final int WORDS = 2;

  private static final long PROCESS = UUID.randomUUID().getLeastSignificantBits();
  private static final Map<Long, LocalRanks> WORLDS = new ConcurrentHashMap<>();

  private final CudaDevice device;
  private final NcclComm comm;
  private final long world;
  private final LocalRanks localRanks;

  /**
   * Connects all pairs of ranks, and then runs the allocations. An allocation may wait for every
   * NCCL kernel of this process, so it is safe only here. If this throws, NCCL has been aborted.
   */
  static <T> T run(CudaDevice device, NcclComm comm, Supplier<T> allocations) {
    try (var _ = new NcclWarmup(device, comm)) {
      return allocations.get();
    } catch (Throwable e) {
      try (comm) {
        comm.abort();
      }
      throw e;
    }
  }

  private NcclWarmup(CudaDevice device, NcclComm comm) {
    this.device = device;
    this.comm = comm;
    long[] received = exchange(PROCESS, UUID.randomUUID().getLeastSignificantBits());
    int here =
        (int) IntStream.range(0, comm.size()).filter(r -> received[WORDS * r] == PROCESS).count();
    this.world = received[1];
    this.localRanks =
        WORLDS.computeIfAbsent(
            world, _ -> new LocalRanks(new CopyOnWriteArrayList<>(), new CountDownLatch(here)));
    localRanks.devices().add(device);
  }

  @Override
  public void close() {
    localRanks.ready().countDown();
    long timeoutNanos = TimeUnit.NANOSECONDS.convert(comm.timeout());
    // A rank that has failed by now is noticed in the first call, like any other.
    ThreadSupport.despiteInterrupts(
        () -> {
          var _ = localRanks.ready().await(timeoutNanos, TimeUnit.NANOSECONDS);
        },
        _ -> {});
    WORLDS.remove(world);
    // Within a process, NCCL's kernels may reach straight into a peer's buffers.
    localRanks.devices().stream()
        .filter(other -> other != device)
        .forEach(other -> MemoryInternals.INTERNALS.grantAccess(device, other));
  }

  private long[] exchange(long... words) {
    long[] received = new long[WORDS * comm.size()];
    try (var arena = TensorArena.on(device)) {
      long from = device.addressOf(arena.copyOf(wrap(words)));
      Tensor all = arena.allocate(DType.I64, received.length);
      comm.group(
          group -> {
            for (int peer = 0; peer < comm.size(); peer++) {
              long to = device.addressOf(all.slice(0, (long) WORDS * peer, WORDS));
              group.send(from, WORDS, NcclType.INT64, peer, device.stream());
              group.receive(to, WORDS, NcclType.INT64, peer, device.stream());
            }
          });
      comm.synchronize(device.stream());
      wrap(received).copyFrom(all);
    }
    return received;
  }

  private static Tensor wrap(long[] values) {
    return Tensor.wrap(MemorySegment.ofArray(values), DType.I64, values.length);
  }
}
