package io.github.ulysses4j.memory;

import io.github.ulysses4j.memory.layout.Geometry;
import java.util.LinkedHashSet;
import java.util.Objects;
import java.util.Set;

/**
 * Owns tensors, and returns them to their device's pool when it is closed. Nothing is freed by the
 * garbage collector.
 *
 * <p>Whoever makes an arena closes it. Any thread may use it.
 */
public final class TensorArena implements AutoCloseable {
  private final Device device;
  private final Set<Storage> owned = new LinkedHashSet<>();
  private boolean closed;

  private TensorArena(Device device) {
    this.device = Objects.requireNonNull(device, "device");
  }

  /** Opens an arena that allocates on this device. */
  public static TensorArena on(Device device) {
    return new TensorArena(device);
  }

  /** Returns the device on which this arena allocates. */
  public Device device() {
    return device;
  }

  /**
   * Allocates a contiguous tensor, aligned to 64 bytes. Its elements are unspecified: fill it or
   * copy into it.
   *
   * @throws MemoryLimitException if the device's pool cannot give the memory
   */
  public synchronized Tensor allocate(DType dtype, long... shape) {
    if (closed) {
      throw new IllegalStateException("This arena is closed. Open another to allocate.");
    }
    Geometry geometry = Geometry.contiguous(shape);
    Storage storage = device.allocate(geometry.spanBytes(dtype));
    owned.add(storage);
    return new Tensor(storage, dtype, geometry);
  }

  /** Allocates a contiguous tensor with the type, shape and elements of another. */
  public Tensor copyOf(Tensor source) {
    Tensor copy = allocate(source.dtype(), source.shape());
    try {
      return copy.copyFrom(source);
    } catch (Throwable e) {
      release(copy);
      throw e;
    }
  }

  /**
   * Returns one tensor's memory to the pool early. That closes the tensor and all views that share
   * its memory. Releasing twice is harmless.
   *
   * @throws IllegalArgumentException if the tensor is open and not this arena's
   */
  public synchronized void release(Tensor tensor) {
    Storage storage = tensor.storage();
    if (owned.remove(storage)) {
      storage.close();
    } else if (storage.isOpen()) {
      throw new IllegalArgumentException(
          "Tensor %s is not this arena's. Release it through the arena that allocated it."
              .formatted(tensor));
    }
  }

  /**
   * Closes every tensor of this arena. Memory that a running operation uses returns to the pool
   * when that operation ends. Closing twice is harmless.
   */
  @Override
  public synchronized void close() {
    closed = true;
    owned.forEach(Storage::close);
    owned.clear();
  }
}
