package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.Refusal;
import java.io.UncheckedIOException;
import java.nio.file.Path;

/**
 * Tensors that a rank rarely touches: saved activations and optimizer state. They live on its
 * device, in host memory, or in mapped files. Whoever opens it closes it, which frees them.
 */
public final class OffloadStore implements AutoCloseable {
  /** Offloaded optimizer state is copied to the device in chunks of this many elements. */
  public static final long CHUNK_ELEMENTS = 1 << 20;

  private final boolean isOffloaded;
  private final TensorArena arena;

  private OffloadStore(boolean isOffloaded, Device device) {
    this.isOffloaded = isOffloaded;
    this.arena = TensorArena.on(device);
  }

  /** Keeps tensors in the device's own pool. */
  public static OffloadStore on(Device device) {
    return new OffloadStore(false, device);
  }

  /** Keeps tensors in host memory, outside the device's pool. It is page-locked for a GPU. */
  public static OffloadStore inHostMemory(Device device) {
    return new OffloadStore(true, device instanceof CudaDevice gpu ? gpu.pinned() : Device.cpu());
  }

  /** Keeps tensors in files of a folder. */
  public static OffloadStore inFiles(Path folder) {
    try {
      return new OffloadStore(true, Device.openFiles(folder));
    } catch (IllegalArgumentException e) {
      throw new Refusal("%s", e.getMessage());
    }
  }

  /** Returns whether the tensors must be copied to the device for use. */
  public boolean isOffloaded() {
    return isOffloaded;
  }

  /** Returns the device whose pool holds the tensors. */
  public Device device() {
    return arena.device();
  }

  /** Returns a tensor whose elements are unspecified. */
  public Tensor allocate(DType dtype, long... shape) {
    try {
      return arena.allocate(dtype, shape);
    } catch (UncheckedIOException fullDisk) {
      throw new Refusal("%s", fullDisk.getMessage());
    }
  }

  @Override
  public void close() {
    arena.close();
    arena.device().memory().trim();
  }
}
