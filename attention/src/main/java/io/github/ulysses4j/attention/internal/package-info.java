/** Rules that the strategies and every back end share. Nothing here is API. */
@NullMarked
package io.github.ulysses4j.attention.internal;

import org.jspecify.annotations.NullMarked;
