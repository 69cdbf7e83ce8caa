/** Benchmarks that need a real GPU. Start with {@link GpuBenchmark}, their base class. */
@NullMarked
package io.github.ulysses4j.jmh.gpu;

import org.jspecify.annotations.NullMarked;
