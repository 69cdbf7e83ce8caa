package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.NativeCallException;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryLimitException;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;
import java.util.function.UnaryOperator;

/**
 * The GPU devices of this process's ranks, which whoever opens them closes.
 *
 * @param devices by rank, and none if the ranks are to run on the CPU
 * @param unusableReason why GPUs that were asked for or are there cannot be used, or else empty
 */
record RankGpus(List<CudaDevice> devices, String unusableReason) implements AutoCloseable {
  static final RankGpus NONE = new RankGpus(List.of(), "");

  private static final int MIN_COMPUTE_CAPABILITY = 80;

  /**
   * Follows {@code --device}.
   *
   * @param assignGpus picks the GPU of each rank of this process from the usable ones
   */
  static RankGpus open(CommonOptions common, UnaryOperator<List<Gpu>> assignGpus) {
    if (!common.mayUseGpus() || (!common.insistsOnGpus() && CudaDevice.count() == 0)) {
      return NONE;
    }
    var opened = new ArrayList<CudaDevice>();
    try {
      for (Gpu gpu : assignGpus.apply(candidates())) {
        opened.add(CudaDevice.open(gpu.ordinal()));
        requireKernels(opened.getLast());
      }
      return new RankGpus(List.copyOf(opened), "");
    } catch (LibraryUnavailableException
        | NativeCallException
        | MemoryLimitException
        | UnsupportedOperationException e) {
      opened.forEach(CudaDevice::close);
      return new RankGpus(List.of(), String.valueOf(e.getMessage()));
    } catch (RuntimeException | Error e) {
      opened.forEach(CudaDevice::close);
      throw e;
    }
  }

  /**
   * Returns the notice of a run on the CPU instead, or refuses that under {@code --device cuda}.
   */
  static String fallBack(CommonOptions common, String unusableReason) {
    BadInputException.require(
        !common.insistsOnGpus(),
        "--device is cuda, but no GPU can be used. %s Or pass --device cpu.",
        unusableReason);
    return "Running on the CPU, because no GPU can be used. " + unusableReason;
  }

  /** Leaves out old GPUs, such as a display's. If all are old, trying one gives the reason. */
  private static List<Gpu> candidates() {
    Cuda.unavailableReason()
        .ifPresent(
            reason -> {
              throw new LibraryUnavailableException(reason);
            });
    List<Gpu> recent =
        Cuda.devices().stream().filter(gpu -> gpu.computeCapability() >= MIN_COMPUTE_CAPABILITY).toList();
    return recent.isEmpty() ? List.of(Cuda.device(0)) : recent;
  }

  /** A device opens without the kernels too. An add needs one, and says why it is missing. */
  private static void requireKernels(CudaDevice device) {
    try (var arena = TensorArena.on(device)) {
      arena.allocate(DType.F32, 1).fill(0).add(arena.allocate(DType.BF16, 1).fill(0));
    }
    device.memory().trim();
  }

  @Override
  public void close() {
    devices.forEach(CudaDevice::close);
  }
}
