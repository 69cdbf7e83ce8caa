/** {@code train}: its options and its display, around the transformer sample's run. */
@NullMarked
package io.github.ulysses4j.cli.train;

import org.jspecify.annotations.NullMarked;
