/** {@code generate} and {@code eval}, which load a model and run it alike. */
@NullMarked
package io.github.ulysses4j.cli.infer;

import org.jspecify.annotations.NullMarked;
