/**
 * A Llama-family model on the library's public API. It is a sample, and its own API may change.
 *
 * <p>Read {@code model.Transformer} first, then {@code model.Layer} and {@code train.Trainer}. The
 * packages use only those before them here: {@code kernels}, {@code data}, {@code model}, {@code
 * files} (Hugging Face folders), {@code plan}, {@code train}, {@code generate}, {@code eval}. Each
 * rank has its own objects, and only its thread uses them.
 */
@NullMarked
package io.github.ulysses4j.transformer;

import org.jspecify.annotations.NullMarked;
