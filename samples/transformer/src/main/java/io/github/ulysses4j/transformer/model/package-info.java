/** The model. Start with {@link ShardedTransformer} for training, {@link Decoder} for inference. */
@NullMarked
package io.github.ulysses4j.transformer.model;

import org.jspecify.annotations.NullMarked;
