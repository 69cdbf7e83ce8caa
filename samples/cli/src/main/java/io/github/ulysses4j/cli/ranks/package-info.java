/**
 * Starts a command's ranks. A {@code RankRunner} makes them, as threads or as a launcher's processes, and
 * gives each a {@code RankContext}: its communicator, which is all that it shares with the others.
 */
@NullMarked
package io.github.ulysses4j.cli.ranks;

import org.jspecify.annotations.NullMarked;
