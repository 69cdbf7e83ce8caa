/**
 * Turns a communicator's calls into programs of rounds, and runs each rank's programs in order.
 * Start with {@link GroupEndpoint}, which issues a call. {@link CollectivePrograms} holds the
 * algorithms, and {@link CallQueue} runs them. This package knows no particular transport.
 */
@NullMarked
package io.github.ulysses4j.collectives.queue;

import org.jspecify.annotations.NullMarked;
