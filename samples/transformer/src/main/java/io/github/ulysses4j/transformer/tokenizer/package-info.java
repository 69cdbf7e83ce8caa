/** Turns text into token ids as {@code transformers} does. Start with {@link HfTokenizer}. */
@NullMarked
package io.github.ulysses4j.transformer.tokenizer;

import org.jspecify.annotations.NullMarked;
