package io.github.ulysses4j.bindings.nccl;

import io.github.ulysses4j.bindings.cuda.CudaStream;
import io.github.ulysses4j.bindings.internal.Require;
import io.github.ulysses4j.bindings.nccl.raw.nccl_h;
import java.lang.foreign.MemorySegment;
import java.util.function.ToIntBiFunction;

/**
 * The sends, receives and collectives of a communicator. Call them on {@link NcclComm} to issue
 * one, or inside {@link NcclComm#group} to issue several together. Each is queued on a stream, and
 * its memory must stay allocated until it is done.
 *
 * <p>Addresses are on the device, counts are in elements, and parameters are in NCCL's order: the
 * source comes first. All ranks must make matching calls in the same order. The communicator owns
 * this object. Any thread may use an {@link NcclComm}, but a group is only for the thread that runs
 * its body.
 */
public abstract sealed class NcclOperations permits NcclComm, NcclGroup {
  /**
   * A send, receive or collective whose arguments have been checked, and which is still to be
   * issued.
   *
   * @param sendsToSelf 1 for a send to the calling rank, -1 for a receive from it, and otherwise 0
   * @param call the native call, which takes the {@code ncclComm_t} and the {@code CUstream}
   */
  record Operation(
      String name,
      CudaStream stream,
      int sendsToSelf,
      ToIntBiFunction<MemorySegment, MemorySegment> call) {}

  private final int rank;
  private final int size;

  NcclOperations(int rank, int size) {
    this.rank = rank;
    this.size = size;
  }

  /** Returns this rank's number, from 0. */
  public final int rank() {
    return rank;
  }

  /** Returns the number of ranks. */
  public final int size() {
    return size;
  }

  abstract void submit(Operation transfer);

  /** Sends to a peer, whose receive must have the same count and type. */
  public final void send(long from, long count, NcclType type, int peer, CudaStream stream) {
    Require.below(size(), peer, "The peer");
    MemorySegment source = pointer(from, count, "The source");
    submit(
        new Operation(
            "ncclSend",
            stream,
            peer == rank() ? 1 : 0,
            (comm, cuStream) -> nccl_h.ncclSend(source, count, type.code(), peer, comm, cuStream)));
  }

  /** Receives from a peer. Transfers between two ranks match in the order of their calls. */
  public final void receive(long to, long count, NcclType type, int peer, CudaStream stream) {
    Require.below(size(), peer, "The peer");
    MemorySegment target = pointer(to, count, "The destination");
    submit(
        new Operation(
            "ncclRecv",
            stream,
            peer == rank() ? -1 : 0,
            (comm, cuStream) -> nccl_h.ncclRecv(target, count, type.code(), peer, comm, cuStream)));
  }

  /** Gives every rank the reduction of all ranks' elements. The two addresses may be equal. */
  public final void allReduce(
      long from, long to, long count, NcclType type, NcclReduction reduction, CudaStream stream) {
    MemorySegment source = pointer(from, count, "The source");
    MemorySegment target = pointer(to, count, "The destination");
    collective(
        "ncclAllReduce",
        stream,
        (comm, cuStream) ->
            nccl_h.ncclAllReduce(
                source, target, count, type.code(), reduction.code(), comm, cuStream));
  }

  /** Gives every rank the {@code count} elements of each rank, in rank order. */
  public final void allGather(long from, long to, long count, NcclType type, CudaStream stream) {
    MemorySegment source = pointer(from, count, "The source");
    MemorySegment target = pointer(to, count, "The destination");
    collective(
        "ncclAllGather",
        stream,
        (comm, cuStream) ->
            nccl_h.ncclAllGather(source, target, count, type.code(), comm, cuStream));
  }

  /** Reduces {@code size() * count} elements, and gives rank r the r-th block of {@code count}. */
  public final void reduceScatter(
      long from, long to, long count, NcclType type, NcclReduction reduction, CudaStream stream) {
    MemorySegment source = pointer(from, count, "The source");
    MemorySegment target = pointer(to, count, "The destination");
    collective(
        "ncclReduceScatter",
        stream,
        (comm, cuStream) ->
            nccl_h.ncclReduceScatter(
                source, target, count, type.code(), reduction.code(), comm, cuStream));
  }

  /** Gives every rank the root's elements. Only the root's source is read. */
  public final void broadcast(
      long from, long to, long count, NcclType type, int root, CudaStream stream) {
    Require.below(size(), root, "The root");
    MemorySegment target = pointer(to, count, "The destination");
    MemorySegment source = root == rank() ? pointer(from, count, "The source") : target;
    collective(
        "ncclBroadcast",
        stream,
        (comm, cuStream) ->
            nccl_h.ncclBroadcast(source, target, count, type.code(), root, comm, cuStream));
  }

  private void collective(
      String name, CudaStream stream, ToIntBiFunction<MemorySegment, MemorySegment> call) {
    submit(new Operation(name, stream, 0, call));
  }

  private static MemorySegment pointer(long address, long count, String what) {
    Require.atLeast(0, count, "The count");
    if (count > 0) {
      Require.address(address, 1, what);
    }
    return MemorySegment.ofAddress(address);
  }
}
