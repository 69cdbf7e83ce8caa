/** Measures a model's quality against context length. Start with {@link Evaluation}. */
@NullMarked
package io.github.ulysses4j.transformer.eval;

import org.jspecify.annotations.NullMarked;
