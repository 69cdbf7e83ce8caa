/**
 * JMH benchmarks of each layer, beside a peer or a hardware limit. Start with {@link
 * BenchmarkMain}, which runs them and prints the tables of {@code report}. The benchmarks are in
 * {@code cpu}, {@code parallel} and {@code gpu}. Each checks its result outside the timed code, and
 * fails if it is wrong.
 */
@NullMarked
package io.github.ulysses4j.jmh;

import org.jspecify.annotations.NullMarked;
