/** Benchmarks of one rank on the CPU. Start with {@link KernelBenchmark}, for attention. */
@NullMarked
package io.github.ulysses4j.jmh.cpu;

import org.jspecify.annotations.NullMarked;
