/**
 * Inference. Rank 0 drives an {@link io.github.ulysses4j.transformer.generate.InferenceEngine} as
 * if it were alone, and the other ranks follow its calls.
 */
@NullMarked
package io.github.ulysses4j.transformer.generate;

import org.jspecify.annotations.NullMarked;
