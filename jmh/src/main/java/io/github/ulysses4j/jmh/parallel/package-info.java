/** Benchmarks of collectives and strategies on CPU ranks. Start with {@link StrategyBenchmark}. */
@NullMarked
package io.github.ulysses4j.jmh.parallel;

import org.jspecify.annotations.NullMarked;
