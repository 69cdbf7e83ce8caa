/** Prefill, decoding and sampling. Start with {@link Generator} and {@link InferenceEngine}. */
@NullMarked
package io.github.ulysses4j.transformer.generate;

import org.jspecify.annotations.NullMarked;
