package io.github.ulysses4j.bindings.mpi;

/** Implementations that share a launcher's protocol. A library works only under its own. */
public enum MpiFamily {
  /** MPICH, and those that keep its ABI, such as Intel MPI and MVAPICH. */
  MPICH,
  OPEN_MPI
}
