/** Turns text and JSON Lines files into packed rows of tokens. Start with {@link RowStream}. */
@NullMarked
package io.github.ulysses4j.transformer.data;

import org.jspecify.annotations.NullMarked;
