package io.github.ulysses4j.bindings.mpi;

import io.github.ulysses4j.bindings.internal.OutParameters;

/** An MPI communicator. It lasts until MPI is finalised, and any thread may use it. */
public final class MpiComm {
  public final int rank;
  public final int size;
  private final MpiFunctions functions;
  private final long handle;

  MpiComm(MpiFunctions functions, long handle) {
    this.functions = functions;
    this.handle = handle;
    this.rank = OutParameters.ofInt(out -> functions.call("MPI_Comm_rank", handle, out));
    this.size = OutParameters.ofInt(out -> functions.call("MPI_Comm_size", handle, out));
  }

  public MpiRequests newRequests() {
    return new MpiRequests(functions, handle);
  }
}
