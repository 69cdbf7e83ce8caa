/** Inputs, ranks and checks that the benchmarks share. Start with {@link CausalWorkload}. */
@NullMarked
package io.github.ulysses4j.jmh.support;

import org.jspecify.annotations.NullMarked;
