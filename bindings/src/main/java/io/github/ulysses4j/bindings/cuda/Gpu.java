package io.github.ulysses4j.bindings.cuda;

import io.github.ulysses4j.bindings.cuda.raw.CUuuid_st;
import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.UUID;
import org.jspecify.annotations.Nullable;

/** One GPU, as the driver numbers it. It owns nothing, and any thread may use it. */
public final class Gpu {
  private static final int NAME_BYTES = 256;

  private final int ordinal;
  private final int handle;

  Gpu(int ordinal, int handle) {
    this.ordinal = ordinal;
    this.handle = handle;
  }

  /** Returns the GPU's index among those that this process sees, from 0. */
  public int ordinal() {
    return ordinal;
  }

  /** Returns the {@code CUdevice}. */
  public int handle() {
    return handle;
  }

  /** Returns the GPU's model name. */
  public String name() {
    try (var arena = Arena.ofConfined()) {
      MemorySegment name = arena.allocate(NAME_BYTES + 1);
      CudaException.check(cuda_h.cuDeviceGetName(name, NAME_BYTES, handle), "cuDeviceGetName");
      return name.getString(0);
    }
  }

  /** Returns the UUID that nvidia-smi shows, which is the same in every process. */
  public UUID uuid() {
    try (var arena = Arena.ofConfined()) {
      MemorySegment uuid = CUuuid_st.allocate(arena);
      CudaException.check(cuda_h.cuDeviceGetUuid_v2(uuid, handle), "cuDeviceGetUuid_v2");
      ByteBuffer bytes = uuid.asByteBuffer();
      return new UUID(bytes.getLong(0), bytes.getLong(Long.BYTES));
    }
  }

  /** Returns the compute capability as 10 * major + minor, such as 80 for sm_80. */
  public int computeCapability() {
    return 10 * attribute(cuda_h.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR())
        + attribute(cuda_h.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR());
  }

  /** Returns the size of the GPU's memory in bytes. */
  public long totalMemory() {
    return Cuda.fetchLong("cuDeviceTotalMem_v2", out -> cuda_h.cuDeviceTotalMem_v2(out, handle));
  }

  /** Returns the number of streaming multiprocessors. */
  public int multiprocessors() {
    return attribute(cuda_h.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT());
  }

  /** Returns the most shared memory that a block can have, in bytes, once its kernel opts in. */
  public int maxSharedMemoryPerBlock() {
    return attribute(cuda_h.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN());
  }

  /** Tells whether the GPU supports stream-ordered allocation. */
  public boolean supportsMemoryPools() {
    return attribute(cuda_h.CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED()) != 0;
  }

  /** Returns any {@code CU_DEVICE_ATTRIBUTE_*}; {@link cuda_h} names the common ones. */
  public int attribute(int attribute) {
    return Cuda.fetchInt(
        "cuDeviceGetAttribute", out -> cuda_h.cuDeviceGetAttribute(out, attribute, handle));
  }

  /** Tells whether this GPU can have peer access to another GPU's memory. False for itself. */
  public boolean canAccess(Gpu peer) {
    return !equals(peer)
        && Cuda.fetchInt(
                "cuDeviceCanAccessPeer",
                out -> cuda_h.cuDeviceCanAccessPeer(out, handle, peer.handle))
            != 0;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Gpu gpu && gpu.ordinal == ordinal;
  }

  @Override
  public int hashCode() {
    return ordinal;
  }

  @Override
  public String toString() {
    return "GPU " + ordinal;
  }
}
