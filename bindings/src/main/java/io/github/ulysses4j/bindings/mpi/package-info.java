/**
 * As much of MPI as it takes to move bytes between ranks without blocking. Start with {@link
 * Mpi#load}. It is bound by hand, since MPICH, Open MPI and the standard ABI each have handles and
 * constants of their own.
 */
@NullMarked
package io.github.ulysses4j.bindings.mpi;

import org.jspecify.annotations.NullMarked;
