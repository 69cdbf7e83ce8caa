/**
 * The transport between threads of one process. Start with {@link ThreadWorld}, which matches the
 * ranks' sends and receives. {@link BatchMover} then moves the bytes.
 */
@NullMarked
package io.github.ulysses4j.collectives.transport.thread;

import org.jspecify.annotations.NullMarked;
