package io.github.ulysses4j.cli;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.NativeCallException;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryLimitException;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/** Where a command's ranks run, and how their bytes move. It owns their GPU devices. */
final class Placement implements AutoCloseable {
  private static final int CPU_RANKS = 4;
  private static final int OLDEST_GPU = 80;

  private final CommonOptions common;
  private final int ranks;
  private final List<CudaDevice> devices; // by rank, and empty on the CPU
  private final List<String> notices = new ArrayList<>();
  private final Transport transport;

  enum Transport {
    NONE,
    THREADS,
    NCCL
  }

  private Placement(CommonOptions common, int ranks, List<CudaDevice> devices) {
    this.common = common;
    this.ranks = ranks;
    this.devices = devices;
    boolean suitsNccl = ranks > 1 && gpus().size() == ranks;
    if (suitsNccl && Nccl.isAvailable()) {
      transport = Transport.NCCL;
    } else {
      transport = ranks == 1 ? Transport.NONE : Transport.THREADS;
      if (suitsNccl) {
        Nccl.unavailableReason().ifPresent(why -> notices.add("Copying without NCCL. " + why));
      }
    }
  }

  /** Follows {@code --device} and {@code --ranks}. */
  static Placement open(CommonOptions common) {
    boolean insists = common.device == CommonOptions.DeviceChoice.CUDA;
    if (common.device == CommonOptions.DeviceChoice.CPU || (!insists && CudaDevice.count() == 0)) {
      return onCpu(common);
    }
    try {
      List<Gpu> gpus = candidates();
      int ranks = Objects.requireNonNullElse(common.ranks, gpus.size());
      return new Placement(common, ranks, openDevices(gpus, ranks));
    } catch (LibraryUnavailableException
        | NativeCallException
        | MemoryLimitException
        | UnsupportedOperationException e) {
      BadInputException.require(
          !insists,
          "--device is cuda, but no GPU can be used. %s Or pass --device cpu.",
          String.valueOf(e.getMessage()));
      Placement placement = onCpu(common);
      placement.notices.add("Running on the CPU, because no GPU can be used. " + e.getMessage());
      return placement;
    }
  }

  private static Placement onCpu(CommonOptions common) {
    return new Placement(common, Objects.requireNonNullElse(common.ranks, CPU_RANKS), List.of());
  }

  /** Leaves out old GPUs, such as a display's. If all are old, trying one gives the reason. */
  private static List<Gpu> candidates() {
    Cuda.unavailableReason()
        .ifPresent(
            reason -> {
              throw new LibraryUnavailableException(reason);
            });
    List<Gpu> recent =
        Cuda.devices().stream().filter(gpu -> gpu.computeCapability() >= OLDEST_GPU).toList();
    return recent.isEmpty() ? List.of(Cuda.device(0)) : recent;
  }

  private static List<CudaDevice> openDevices(List<Gpu> gpus, int ranks) {
    var opened = new ArrayList<CudaDevice>();
    try {
      for (int rank = 0; rank < ranks; rank++) {
        opened.add(CudaDevice.open(gpus.get(rank % gpus.size()).ordinal()));
        requireKernels(opened.getLast());
      }
      return opened;
    } catch (RuntimeException | Error e) {
      opened.forEach(CudaDevice::close);
      throw e;
    }
  }

  /** A device opens without the kernels too. An add needs one, and says why it is missing. */
  private static void requireKernels(CudaDevice device) {
    try (var arena = TensorArena.on(device)) {
      arena.allocate(DType.F32, 1).fill(0).add(arena.allocate(DType.BF16, 1).fill(0));
    }
    device.memory().trim();
  }

  int ranks() {
    return ranks;
  }

  boolean isCuda() {
    return !devices.isEmpty();
  }

  /** Returns the GPUs that have a rank. */
  List<Gpu> gpus() {
    return devices.stream().map(CudaDevice::gpu).distinct().toList();
  }

  /** Returns what the user should know about a second-best choice. */
  List<String> notices() {
    return notices;
  }

  /** Returns what starts the ranks. */
  Ranks world() {
    Ranks world = Ranks.of(ranks).withTimeout(common.timeout);
    if (isCuda()) {
      world = world.withDevices(devices::get);
    }
    return transport == Transport.NCCL ? world.withNccl() : world;
  }

  Json addTo(Json report) {
    return report
        .with("device", isCuda() ? "cuda" : "cpu")
        .with("gpuNames", gpus().stream().map(Gpu::name).toList())
        .with("ranks", ranks)
        .with("transport", Text.name(transport));
  }

  /** Returns the GPUs and the transport in words, such as {@code 2 GPUs (NAME), over NCCL}. */
  String describeGpus() {
    List<String> names = gpus().stream().map(Gpu::name).distinct().toList();
    return "%s (%s)%s"
        .formatted(
            Text.count(gpus().size(), "GPU"),
            String.join(", ", names),
            switch (transport) {
              case NONE -> "";
              case THREADS -> ", with copies between threads";
              case NCCL -> ", over NCCL";
            });
  }

  @Override
  public void close() {
    devices.forEach(CudaDevice::close);
  }
}
