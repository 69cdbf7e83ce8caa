/**
 * The part of MPI that non-blocking sends and receives of bytes need. Start with {@link Mpi#load}.
 * The functions are bound by hand, because MPICH, Open MPI and the MPI 5 standard ABI each have
 * their own handle types and constants. Only the collectives module may use this package.
 */
@NullMarked
package io.github.ulysses4j.bindings.mpi;

import org.jspecify.annotations.NullMarked;
