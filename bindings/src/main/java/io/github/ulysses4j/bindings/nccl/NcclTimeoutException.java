package io.github.ulysses4j.bindings.nccl;

import io.github.ulysses4j.bindings.nccl.raw.nccl_h;
import java.time.Duration;

/**
 * A call was still in progress at its deadline, so its communicator was aborted. Only {@code
 * ncclCommDestroy} cannot be aborted, and goes on in the background.
 */
public final class NcclTimeoutException extends NcclException {
  private static final long serialVersionUID = 1L;

  NcclTimeoutException(String call, Duration timeout) {
    this(
        call,
        timeout,
        "the communicator was aborted. A peer is dead or late, or made a different call; if it is only slow, raise the timeout.");
  }

  private NcclTimeoutException(String call, Duration timeout, String outcome) {
    super(
        call,
        nccl_h.ncclInProgress(),
        "timed out after " + timeout.toMillis() / 1000.0 + " s, and " + outcome);
  }

  static NcclTimeoutException ofDestroy(Duration timeout) {
    return new NcclTimeoutException(
        "ncclCommDestroy",
        timeout,
        "goes on in the background. It waits until the other ranks of this host have closed; a rank that ends early should call leave.");
  }
}
