/**
 * A Llama-family model on the library's public API. It is a sample, and its own API may change.
 *
 * <p>Read {@code model.ShardedTransformer} first, then {@code model.TransformerLayer} and {@code
 * train.Trainer}. Each package uses only those before it in this list: {@code kernels}, {@code
 * tokenizer}, {@code tasks}, {@code data}, {@code model}, {@code files}, {@code plan}, {@code
 * train}, {@code checkpoint}, {@code run}, {@code generate}, {@code eval}. Each rank has its own
 * objects, and only its thread uses them.
 */
@NullMarked
package io.github.ulysses4j.transformer;

import org.jspecify.annotations.NullMarked;
