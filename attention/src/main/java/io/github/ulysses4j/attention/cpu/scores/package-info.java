/**
 * The CPU kernel's scores, and everything that hides them or adds to them. Start with {@link
 * ScorePanel} and {@link TileMask}. Nothing here is API.
 *
 * <p>Both passes use these classes, so they speak of columns and rows: the queries are the columns
 * in the forward pass, and the keys in the backward pass. Indices are local to the call.
 */
@NullMarked
package io.github.ulysses4j.attention.cpu.scores;

import org.jspecify.annotations.NullMarked;
