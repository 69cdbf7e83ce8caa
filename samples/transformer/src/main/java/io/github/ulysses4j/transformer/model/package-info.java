/** The model: its settings, its parameters, and its forward and backward passes on one rank. */
@NullMarked
package io.github.ulysses4j.transformer.model;

import org.jspecify.annotations.NullMarked;
