package io.github.ulysses4j.bindings.nccl;

import io.github.ulysses4j.bindings.NativeCallException;
import io.github.ulysses4j.bindings.internal.OutParameters;
import io.github.ulysses4j.bindings.nccl.raw.nccl_h;
import java.lang.foreign.MemorySegment;
import java.util.List;

/**
 * A call of NCCL failed. The communicator is then aborted, unless the status is {@code
 * ncclInvalidArgument} and the communicator is a borrowed, blocking one.
 */
public sealed class NcclException extends NativeCallException permits NcclTimeoutException {
  private static final long serialVersionUID = 1L;

  /** The statuses' names, indexed by code. NCCL has no function that returns them. */
  private static final List<String> NAMES =
      List.of(
          "ncclSuccess",
          "ncclUnhandledCudaError",
          "ncclSystemError",
          "ncclInternalError",
          "ncclInvalidArgument",
          "ncclInvalidUsage",
          "ncclRemoteError",
          "ncclInProgress");

  NcclException(String call, int code, String detail) {
    super(
        call,
        code >= 0 && code < NAMES.size() ? NAMES.get(code) : "an unknown status",
        code,
        detail);
  }

  /** Throws unless the status that a raw call returned is {@code ncclSuccess}. */
  public static void check(int status, String call) {
    if (status != nccl_h.ncclSuccess()) {
      Nccl.library();
      throw of(status, call, MemorySegment.NULL);
    }
  }

  /** Includes NCCL's last error message, so {@code comm} must be NULL or not yet freed. */
  static NcclException of(int status, String call, MemorySegment comm) {
    String meaning = OutParameters.string(nccl_h.ncclGetErrorString(status));
    String last = OutParameters.string(nccl_h.ncclGetLastError(comm)).strip();
    return new NcclException(call, status, last.isEmpty() ? meaning : meaning + "; " + last);
  }
}
