/**
 * {@code ulysses train}: the options and the display around the sample model's training loop. Start
 * at {@code TrainCommand}.
 */
@NullMarked
package io.github.ulysses4j.cli.train;

import org.jspecify.annotations.NullMarked;
