package io.github.ulysses4j.bindings.nccl;

import io.github.ulysses4j.bindings.cuda.CudaStream;
import java.lang.foreign.MemorySegment;

/**
 * A send, receive or collective whose arguments have been checked, but which has not been issued
 * yet.
 *
 * @param sendsToSelf 1 for a send to the calling rank, -1 for a receive from it, and otherwise 0
 */
record NcclTransfer(String name, CudaStream stream, int sendsToSelf, Call call) {
  /** The native call. */
  interface Call {
    int make(MemorySegment comm, MemorySegment stream);
  }
}
