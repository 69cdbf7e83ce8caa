/**
 * The transport over NCCL. Start with {@link NcclTransport}, which connects processes. {@link
 * NcclChannel} launches the transfers, for threads too, and {@link NcclWatchdog} aborts NCCL after
 * a failure.
 */
@NullMarked
package io.github.ulysses4j.collectives.transport.nccl;

import org.jspecify.annotations.NullMarked;
