package io.github.ulysses4j.bindings.mpi;

import io.github.ulysses4j.bindings.internal.OutParameters;

/** An MPI communicator. It lasts until MPI is finalised, and any thread may use it. */
public final class MpiComm {
  private final MpiFunctions functions;
  private final long handle;
  private final int rank;
  private final int size;

  MpiComm(MpiFunctions functions, long handle) {
    this.functions = functions;
    this.handle = handle;
    this.rank = OutParameters.ofInt(out -> functions.call("MPI_Comm_rank", handle, out));
    this.size = OutParameters.ofInt(out -> functions.call("MPI_Comm_size", handle, out));
  }

  /** Returns this process's rank. */
  public int rank() {
    return rank;
  }

  /** Returns the number of ranks. */
  public int size() {
    return size;
  }

  /** Returns the {@code MPI_Comm}, widened to a long if the ABI's handles are ints. */
  public long handle() {
    return handle;
  }

  /** Returns a new, empty set of sends and receives on this communicator. */
  public MpiRequests newRequests() {
    return new MpiRequests(functions, handle);
  }
}
