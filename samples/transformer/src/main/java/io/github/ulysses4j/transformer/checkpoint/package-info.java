/** Saves and resumes a run. Start with {@link CheckpointWriter} and {@link CheckpointCommitter}. */
@NullMarked
package io.github.ulysses4j.transformer.checkpoint;

import org.jspecify.annotations.NullMarked;
