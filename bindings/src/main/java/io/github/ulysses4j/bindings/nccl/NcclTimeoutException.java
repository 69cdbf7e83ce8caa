package io.github.ulysses4j.bindings.nccl;

import io.github.ulysses4j.bindings.nccl.raw.nccl_h;
import java.time.Duration;

/** A call was still in progress at its deadline, so its communicator was aborted. */
public final class NcclTimeoutException extends NcclException {
  private static final long serialVersionUID = 1L;

  NcclTimeoutException(String call, Duration timeout) {
    super(
        call,
        nccl_h.ncclInProgress(),
        "timed out after "
            + timeout.toMillis() / 1000.0
            + " s, and the communicator was aborted. A peer is dead or late, or made a different call; if it is only slow, raise the timeout.");
  }
}
