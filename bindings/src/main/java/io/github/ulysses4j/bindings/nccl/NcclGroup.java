package io.github.ulysses4j.bindings.nccl;

import io.github.ulysses4j.bindings.cuda.CudaStream;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.bindings.nccl.raw.nccl_h;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.function.ToIntFunction;

/**
 * Collects transfers, and issues them later in one go. No caller's code runs while NCCL's group is
 * open, so nothing can leave it open or move it to another OS thread.
 */
final class NcclGroup extends NcclOperations {
  private final NcclComm comm;
  private final List<NcclTransfer> operations = new ArrayList<>();
  private boolean sealed;

  NcclGroup(NcclComm comm) {
    this.comm = comm;
  }

  @Override
  public int rank() {
    return comm.rank();
  }

  @Override
  public int size() {
    return comm.size();
  }

  @Override
  void submit(NcclTransfer operation) {
    if (sealed) {
      throw new IllegalStateException(
          "This group has ended. Add transfers only inside NcclComm.group.");
    }
    operations.add(operation);
  }

  /** Takes no more transfers, and returns those that it has. */
  List<NcclTransfer> seal() {
    sealed = true;
    return operations;
  }

  /** Checks transfers, and returns the native calls that issue them as one group. */
  static ToIntFunction<MemorySegment> calls(List<NcclTransfer> operations, Gpu gpu) {
    var streams = new MemorySegment[operations.size()];
    int unmatched = 0;
    for (int i = 0; i < streams.length; i++) {
      CudaStream stream = operations.get(i).stream();
      if (!stream.context().gpu().equals(gpu)) {
        throw new IllegalArgumentException(
            "The stream is on %s, but the communicator is on %s. Use a stream of its own GPU."
                .formatted(stream.context().gpu(), gpu));
      }
      streams[i] = stream.handle();
      unmatched += operations.get(i).sendsToSelf();
    }
    if (unmatched != 0) {
      throw new IllegalArgumentException(
          "A rank's send to itself and the matching receive must be in one group.");
    }
    return comm -> issue(operations, streams, comm);
  }

  private static int issue(
      List<NcclTransfer> operations, MemorySegment[] streams, MemorySegment comm) {
    int status = Brackets.START.apply();
    if (AbortableComm.isFailure(status)) {
      return status;
    }
    int ended;
    try {
      for (int i = 0; i < streams.length && !AbortableComm.isFailure(status); i++) {
        status = operations.get(i).call().make(comm, streams[i]);
      }
    } finally {
      ended = Brackets.END.apply();
    }
    return AbortableComm.isFailure(status) ? status : ended;
  }

  /** Their empty C parameter lists make these variadic, so each is linked once and kept. */
  private static final class Brackets {
    static final nccl_h.ncclGroupStart START = nccl_h.ncclGroupStart.makeInvoker();
    static final nccl_h.ncclGroupEnd END = nccl_h.ncclGroupEnd.makeInvoker();
  }
}
