/**
 * Communication between GPUs on NCCL. One rank calls {@link Nccl#uniqueId} and passes the bytes to
 * the others; then each rank, on a thread or in a process of its own, calls {@link NcclComm#init}.
 */
@NullMarked
package io.github.ulysses4j.bindings.nccl;

import org.jspecify.annotations.NullMarked;
