/**
 * Measures quality against length. Each {@link io.github.ulysses4j.transformer.eval.Evaluation}
 * runs on rank 0, and gives a list of scores.
 */
@NullMarked
package io.github.ulysses4j.transformer.eval;

import org.jspecify.annotations.NullMarked;
