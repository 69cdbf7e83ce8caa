package io.github.ulysses4j.bindings.cuda;

import io.github.ulysses4j.bindings.NativeCallException;
import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.bindings.internal.OutParameters;
import java.lang.foreign.MemorySegment;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** A call of the CUDA driver failed. */
public final class CudaException extends NativeCallException {
  private static final long serialVersionUID = 1L;

  private static final Set<Integer> STICKY =
      Set.of(
          cuda_h.CUDA_ERROR_ECC_UNCORRECTABLE(),
          cuda_h.CUDA_ERROR_CONTAINED(),
          cuda_h.CUDA_ERROR_ILLEGAL_ADDRESS(),
          cuda_h.CUDA_ERROR_LAUNCH_TIMEOUT(),
          cuda_h.CUDA_ERROR_ASSERT(),
          cuda_h.CUDA_ERROR_HARDWARE_STACK_ERROR(),
          cuda_h.CUDA_ERROR_ILLEGAL_INSTRUCTION(),
          cuda_h.CUDA_ERROR_MISALIGNED_ADDRESS(),
          cuda_h.CUDA_ERROR_INVALID_ADDRESS_SPACE(),
          cuda_h.CUDA_ERROR_INVALID_PC(),
          cuda_h.CUDA_ERROR_LAUNCH_FAILED(),
          cuda_h.CUDA_ERROR_TENSOR_MEMORY_LEAK(),
          cuda_h.CUDA_ERROR_MPS_CLIENT_TERMINATED(),
          cuda_h.CUDA_ERROR_EXTERNAL_DEVICE());

  CudaException(String call, int code, String context) {
    super(call, name(code), code, detail(code, context));
  }

  /** Throws unless the status that a raw call returned is {@code CUDA_SUCCESS}. */
  public static void check(int status, String call) {
    if (status != cuda_h.CUDA_SUCCESS()) {
      throw new CudaException(call, status, "");
    }
  }

  /**
   * Tells whether the error has made the context unusable. A sticky error usually comes from an
   * earlier kernel. Every later call repeats it, and only restarting the process clears it.
   */
  public boolean isSticky() {
    return STICKY.contains(code());
  }

  /** Tells whether the device, or the host for pinned memory, had too little memory. */
  public boolean isOutOfMemory() {
    return code() == cuda_h.CUDA_ERROR_OUT_OF_MEMORY();
  }

  private static String name(int code) {
    String name = text(out -> cuda_h.cuGetErrorName(code, out));
    return name.isEmpty() ? "an unknown status" : name;
  }

  private static String detail(int code, String context) {
    String sticky =
        STICKY.contains(code)
            ? "earlier work may be the cause, and the context is unusable until the process restarts"
            : "";
    return Stream.of(text(out -> cuda_h.cuGetErrorString(code, out)), sticky, context)
        .filter(part -> !part.isEmpty())
        .collect(Collectors.joining("; "));
  }

  private static String text(Consumer<MemorySegment> lookup) {
    Cuda.library();
    return OutParameters.string(MemorySegment.ofAddress(OutParameters.ofLong(lookup)));
  }
}
