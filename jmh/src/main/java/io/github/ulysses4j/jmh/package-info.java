/**
 * Benchmarks of each layer, beside its peer or its limit. {@link BenchmarkMain} runs them and
 * prints the ratios. Every benchmark checks its result outside the timed region, and fails if it is
 * wrong.
 */
@NullMarked
package io.github.ulysses4j.jmh;

import org.jspecify.annotations.NullMarked;
