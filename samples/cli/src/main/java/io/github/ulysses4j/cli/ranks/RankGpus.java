package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.NativeCallException;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryLimitException;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.Refusal;
import java.util.ArrayList;
import java.util.List;
import java.util.function.UnaryOperator;

/**
 * The GPU devices of this process's ranks. The caller closes them.
 *
 * @param devices by rank; empty if the ranks are to run on the CPU
 * @param unusableReason why GPUs that are present or were asked for cannot be used, or else empty
 */
record RankGpus(List<CudaDevice> devices, String unusableReason) implements AutoCloseable {
  static final RankGpus NONE = new RankGpus(List.of(), "");

  private static final int MIN_COMPUTE_CAPABILITY = 80;

  /**
   * Opens the GPUs that {@code --device} allows.
   *
   * @param assignGpus given the usable GPUs, returns one for each rank of this process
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
   * Returns the notice of a fallback to the CPU, or refuses the fallback under {@code --device
   * cuda}.
   */
  static String fallBack(CommonOptions common, String unusableReason) {
    Refusal.require(
        !common.insistsOnGpus(),
        "--device is cuda, but no GPU can be used. %s Or pass --device cpu.",
        unusableReason);
    return "Running on the CPU, because no GPU can be used. " + unusableReason;
  }

  /**
   * Skips GPUs older than Ampere. If all are older, returns GPU 0, whose failure gives the reason.
   */
  private static List<Gpu> candidates() {
    Cuda.unavailableReason()
        .ifPresent(
            reason -> {
              throw new LibraryUnavailableException(reason);
            });
    List<Gpu> recent =
        Cuda.devices().stream()
            .filter(gpu -> gpu.computeCapability() >= MIN_COMPUTE_CAPABILITY)
            .toList();
    return recent.isEmpty() ? List.of(Cuda.device(0)) : recent;
  }

  /**
   * A device opens even if the kernels are missing, so this runs an add, which throws if they are.
   */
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
