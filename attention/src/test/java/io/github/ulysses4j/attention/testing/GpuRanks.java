package io.github.ulysses4j.attention.testing;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Processes;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.CudaDevice;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.IntConsumer;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/** Ranks on GPUs that a test drives in stages, to read counters in between. The test closes it. */
public record GpuRanks(List<CudaDevice> devices, List<Communicator> ranks)
    implements AutoCloseable {
  private static final Duration TIMEOUT = Duration.ofMinutes(3);

  public enum Transport {
    SHARED_GPU,
    NCCL_THREADS,
    /** NCCL, connected as separate processes would connect, but from threads. */
    NCCL_PROCESSES
  }

  public static GpuRanks open(Transport transport, int size) {
    List<CudaDevice> devices =
        IntStream.range(0, size)
            .mapToObj(rank -> CudaDevice.open(transport == Transport.SHARED_GPU ? 0 : rank))
            .toList();
    Ranks threads = Ranks.of(size).withTimeout(TIMEOUT).withDevices(devices::get);
    return new GpuRanks(
        devices,
        switch (transport) {
          case SHARED_GPU -> threads.connect();
          case NCCL_THREADS -> threads.withNccl().connect();
          case NCCL_PROCESSES -> {
            byte[] id = Processes.newNcclId();
            Processes options = Processes.defaults().withTimeout(TIMEOUT);
            yield together(size, rank -> options.connect(devices.get(rank), rank, size, id));
          }
        });
  }

  /** Runs one stage on every rank at once, each on an OS thread of its own. */
  public <T> List<T> call(IntFunction<T> stage) {
    return together(ranks.size(), stage);
  }

  public void run(IntConsumer stage) {
    call(
        rank -> {
          stage.accept(rank);
          return rank;
        });
  }

  private static <T> List<T> together(int size, IntFunction<T> body) {
    Executor threads = task -> Thread.ofPlatform().daemon().start(task);
    List<CompletableFuture<T>> results =
        IntStream.range(0, size)
            .mapToObj(rank -> CompletableFuture.supplyAsync(() -> body.apply(rank), threads))
            .toList();
    return results.stream().map(CompletableFuture::join).toList();
  }

  @Override
  public void close() {
    try {
      run(rank -> ranks.get(rank).close());
    } finally {
      devices.forEach(CudaDevice::close);
    }
  }
}
