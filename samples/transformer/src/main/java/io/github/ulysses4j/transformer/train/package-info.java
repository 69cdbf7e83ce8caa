/** One training step: micro-batches, ZeRO and AdamW. Start with {@link Trainer}. */
@NullMarked
package io.github.ulysses4j.transformer.train;

import org.jspecify.annotations.NullMarked;
