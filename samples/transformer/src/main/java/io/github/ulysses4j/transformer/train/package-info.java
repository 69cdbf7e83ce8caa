/**
 * Training: {@link Trainer} takes steps, and a {@link TrainingRun} feeds it and saves checkpoints.
 */
@NullMarked
package io.github.ulysses4j.transformer.train;

import org.jspecify.annotations.NullMarked;
