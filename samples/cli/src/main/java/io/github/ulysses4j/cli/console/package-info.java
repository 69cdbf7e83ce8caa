/**
 * What a command has of its process: the streams, progress and failures, options' values, and the
 * files that it writes.
 */
@NullMarked
package io.github.ulysses4j.cli.console;

import org.jspecify.annotations.NullMarked;
