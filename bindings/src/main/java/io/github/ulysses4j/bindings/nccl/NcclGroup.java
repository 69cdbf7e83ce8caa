package io.github.ulysses4j.bindings.nccl;

import io.github.ulysses4j.bindings.cuda.CudaStream;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.bindings.nccl.raw.nccl_h;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.function.ToIntFunction;

/**
 * Collects transfers, and later issues them between ncclGroupStart and ncclGroupEnd. No caller's
 * code runs between those two calls, so nothing can leave NCCL's group open or move the thread to
 * another OS thread.
 */
final class NcclGroup extends NcclOperations {
  private final List<Operation> transfers = new ArrayList<>();
  private boolean sealed;

  NcclGroup(NcclComm comm) {
    super(comm.rank(), comm.size());
  }

  @Override
  void submit(Operation transfer) {
    if (sealed) {
      throw new IllegalStateException(
          "This group has ended. Add transfers only inside NcclComm.group.");
    }
    transfers.add(transfer);
  }

  List<Operation> seal() {
    sealed = true;
    return transfers;
  }

  /** Checks transfers, and returns the native calls that issue them as one group. */
  static ToIntFunction<MemorySegment> calls(List<Operation> transfers, Gpu gpu) {
    var streams = new MemorySegment[transfers.size()];
    int unmatched = 0;
    for (int i = 0; i < streams.length; i++) {
      CudaStream stream = transfers.get(i).stream();
      if (!stream.context().gpu().equals(gpu)) {
        throw new IllegalArgumentException(
            "The stream is on %s, but the communicator is on %s. Use a stream of its own GPU."
                .formatted(stream.context().gpu(), gpu));
      }
      streams[i] = stream.handle();
      unmatched += transfers.get(i).sendsToSelf();
    }
    if (unmatched != 0) {
      throw new IllegalArgumentException(
          "A rank's send to itself and the matching receive must be in one group.");
    }
    return comm -> issue(transfers, streams, comm);
  }

  private static int issue(List<Operation> transfers, MemorySegment[] streams, MemorySegment comm) {
    int status = GroupFunctions.START.apply();
    if (AbortableComm.isFailure(status)) {
      return status;
    }
    int ended;
    try {
      for (int i = 0; i < streams.length && !AbortableComm.isFailure(status); i++) {
        status = transfers.get(i).call().applyAsInt(comm, streams[i]);
      }
    } finally {
      ended = GroupFunctions.END.apply();
    }
    return AbortableComm.isFailure(status) ? status : ended;
  }

  /**
   * jextract treats these functions as variadic, because their C parameter lists are empty. Making
   * an invoker links the function, so each invoker is made once.
   */
  private static final class GroupFunctions {
    static final nccl_h.ncclGroupStart START = nccl_h.ncclGroupStart.makeInvoker();
    static final nccl_h.ncclGroupEnd END = nccl_h.ncclGroupEnd.makeInvoker();
  }
}
