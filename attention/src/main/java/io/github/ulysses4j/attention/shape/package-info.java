/** The axes of tensors, ranges of tokens and heads, and argument checks. Nothing here is API. */
@NullMarked
package io.github.ulysses4j.attention.shape;

import org.jspecify.annotations.NullMarked;
