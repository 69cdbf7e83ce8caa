package io.github.ulysses4j.transformer.model;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/**
 * Tensors that a rank rarely touches: activation checkpoints and optimizer state. They live on its
 * device, in host memory, or in mapped files. Whoever opens it closes it, which frees them.
 */
public final class Storage implements AutoCloseable {
  /** Offloaded optimizer state visits the device in pieces of this many elements. */
  public static final long PIECE = 1 << 20;

  private static final int ZEROS = 1 << 20;

  private final boolean isOffloaded;
  private final TensorArena arena;
  private final @Nullable Path folder;
  private final Arena mappings = Arena.ofShared();

  private Storage(boolean isOffloaded, Device device, @Nullable Path folder) {
    this.isOffloaded = isOffloaded;
    this.arena = TensorArena.on(device);
    this.folder = folder;
  }

  /** Keeps tensors in the device's own pool. */
  public static Storage on(Device device) {
    return new Storage(false, device, null);
  }

  /** Keeps tensors in host memory, outside the device's pool. It is page-locked for a GPU. */
  public static Storage inHostMemory(Device device) {
    return new Storage(true, device instanceof CudaDevice gpu ? gpu.pinned() : Device.cpu(), null);
  }

  /** Keeps tensors in files of a folder. They have no names, so that even a kill leaves none. */
  public static Storage inFiles(Path folder) {
    require(
        Files.isDirectory(folder) && Files.isWritable(folder),
        "Cannot offload to %s: it is not a folder that can be written. Make it, or name another.",
        folder);
    return new Storage(true, Device.cpu(), folder);
  }

  /** Returns whether the tensors must be copied to the device for use. */
  public boolean isOffloaded() {
    return isOffloaded;
  }

  /** Returns a tensor whose elements are unspecified. */
  public Tensor allocate(DType dtype, long... shape) {
    long bytes = Tensor.placeholder(dtype, shape).byteSize();
    return folder == null || bytes == 0
        ? arena.allocate(dtype, shape)
        : Tensor.wrap(map(folder, bytes), dtype, shape);
  }

  private MemorySegment map(Path folder, long bytes) {
    Path path = folder.resolve(".ulysses-offload-" + UUID.randomUUID());
    try (var file =
        FileChannel.open(
            path,
            StandardOpenOption.CREATE_NEW,
            StandardOpenOption.READ,
            StandardOpenOption.WRITE,
            StandardOpenOption.DELETE_ON_CLOSE)) {
      // Written out now, because a full disk under a hole in a mapping is a bus error.
      ByteBuffer zeros = ByteBuffer.allocate((int) Math.min(bytes, ZEROS));
      while (file.position() < bytes) {
        file.write(zeros.clear().limit((int) Math.min(ZEROS, bytes - file.position())));
      }
      return file.map(FileChannel.MapMode.READ_WRITE, 0, bytes, mappings);
    } catch (IOException e) {
      throw new Refusal(
          "Cannot offload %,d more bytes to %s: %s. Free some space, or name another folder.",
          bytes, folder, Refusal.reasonOf(e));
    }
  }

  @Override
  public void close() {
    arena.close();
    arena.device().memory().trim();
    mappings.close();
  }
}
