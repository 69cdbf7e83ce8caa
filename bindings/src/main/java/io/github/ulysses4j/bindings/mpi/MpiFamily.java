package io.github.ulysses4j.bindings.mpi;

/** A group of MPI implementations. A library works only under a launcher of its own family. */
public enum MpiFamily {
  /** MPICH, and those that keep its ABI, such as Intel MPI and MVAPICH. */
  MPICH,
  OPEN_MPI
}
