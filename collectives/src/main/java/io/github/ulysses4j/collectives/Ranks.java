package io.github.ulysses4j.collectives;

import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.collectives.launch.RankThreads;
import io.github.ulysses4j.collectives.transport.ArgumentChecks;
import io.github.ulysses4j.collectives.transport.WorldHealth;
import io.github.ulysses4j.collectives.transport.nccl.NcclChannel;
import io.github.ulysses4j.collectives.transport.thread.ThreadWorld;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Starts a world whose ranks are threads of this process.
 *
 * {@snippet :
 * Ranks.run(4, world -> world.barrier().await());
 * Ranks.of(4).withTimeout(Duration.ofSeconds(30)).run(world -> world.barrier().await());
 * }
 *
 * <p>An instance is an immutable set of options, which any thread may use. Each run makes a new
 * world.
 */
public final class Ranks {
  static final Duration DEFAULT_TIMEOUT = Duration.ofMinutes(10);

  private static final int MAX_RANKS = 1024;
  private static final Duration GRACE = Duration.ofSeconds(5);

  private final int ranks;
  private final Duration timeout;
  private final @Nullable IntFunction<Device> devices;
  private final boolean nccl;

  private Ranks(int ranks, Duration timeout, @Nullable IntFunction<Device> devices, boolean nccl) {
    this.nccl = nccl;
    this.ranks = ranks;
    this.timeout = timeout;
    this.devices = devices;
  }

  /** Returns the default options for a world of 1 to 1024 ranks. */
  public static Ranks of(int ranks) {
    if (ranks < 1 || ranks > MAX_RANKS) {
      throw new IllegalArgumentException(
          "ranks is %d, but a world of threads has 1 to %d. Pass a number in that range."
              .formatted(ranks, MAX_RANKS));
    }
    return new Ranks(ranks, DEFAULT_TIMEOUT, null, false);
  }

  /** As {@link #run(Consumer)}, with the default options. */
  public static void run(int ranks, Consumer<Communicator> body) {
    of(ranks).run(body);
  }

  /** As {@link #call(Function)}, with the default options. */
  public static <T extends @Nullable Object> List<T> call(
      int ranks, Function<Communicator, T> body) {
    return of(ranks).call(body);
  }

  /**
   * Returns a copy with another limit on waiting for a rank that does not arrive; the default is 10
   * minutes. The time counts from the last work that any rank's {@link Device#workers} completed,
   * so a peer may compute on the CPU for longer than this.
   */
  public Ranks withTimeout(Duration timeout) {
    return new Ranks(ranks, ArgumentChecks.checkTimeout(timeout), devices, nccl);
  }

  /**
   * Returns a copy whose ranks use the caller's devices, which the caller closes. The function is
   * called once for each rank of a world. By default each rank gets {@link Device#openCpu()}, and
   * its communicator closes that.
   *
   * <p>Any number of ranks may have a {@link CudaDevice} on the same GPU. Ranks on different GPUs
   * are granted access to each other's memory, where the hardware allows it.
   */
  public Ranks withDevices(IntFunction<Device> devices) {
    return new Ranks(ranks, timeout, Objects.requireNonNull(devices, "devices"), nccl);
  }

  /**
   * Returns a copy whose ranks move their bytes with NCCL, which needs a GPU for each, and its
   * primary context. By default rank r opens GPU r. The ranks still meet on the host, so failures
   * are reported as without it.
   */
  public Ranks withNccl() {
    return new Ranks(ranks, timeout, devices, true);
  }

  /** As {@link #call(Function)}, for a body with no result. */
  public void run(Consumer<Communicator> body) {
    Objects.requireNonNull(body, "body");
    this.<@Nullable Void>call(
        world -> {
          body.accept(world);
          return null;
        });
  }

  /**
   * Runs the body on a new thread for each rank, and returns the results by rank. Each rank's
   * communicator is closed when its body ends.
   *
   * <p>The world fails if a body throws or the calling thread is interrupted. The ranks' threads
   * are then interrupted, and have 5 seconds to end before this gives up on them.
   *
   * @throws RankFailedException for the world's first failure, even if the bodies caught it
   */
  public <T extends @Nullable Object> List<T> call(Function<Communicator, T> body) {
    Objects.requireNonNull(body, "body");
    var health = new WorldHealth();
    return new RankThreads<T>(health, connect(health), GRACE).call(body);
  }

  /**
   * Returns a world's communicators by rank, for a program that has threads of its own. The program
   * closes each one, and first calls {@link Communicator#abort} if that rank's work threw.
   */
  public List<Communicator> connect() {
    return connect(new WorldHealth());
  }

  private List<Communicator> connect(WorldHealth health) {
    if (nccl && devices == null && ranks > Cuda.deviceCount()) {
      throw new IllegalArgumentException(
          ("There are %d ranks and %d GPUs, but NCCL needs a GPU for each rank."
                  + " Use fewer ranks, or let them share GPUs through withDevices alone.")
              .formatted(ranks, Cuda.deviceCount()));
    }
    List<Device> opened = new ArrayList<>();
    try {
      for (int rank = 0; rank < ranks; rank++) {
        opened.add(deviceOf(rank));
      }
      List<NcclChannel> channels =
          nccl ? NcclChannel.connectThreads(opened, health, timeout) : List.of();
      var world = new ThreadWorld(List.copyOf(opened), timeout, health, channels);
      return IntStream.range(0, ranks)
          .mapToObj(
              rank -> new Communicator(world.connect(rank), opened.get(rank), devices == null))
          .toList();
    } catch (Throwable e) {
      if (devices == null) {
        opened.forEach(Device::close);
      }
      throw e;
    }
  }

  private Device deviceOf(int rank) {
    if (devices != null) {
      return Objects.requireNonNull(devices.apply(rank), () -> "the device of rank " + rank);
    }
    return nccl ? CudaDevice.open(rank) : Device.openCpu();
  }
}
