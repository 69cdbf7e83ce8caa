/**
 * Times our kernels against PyTorch. Start with {@link InterleavedTimer}, which times each {@link
 * TimingPoint} of the {@link TimingGrid} on every {@link TimedImplementation}. Each {@link
 * KernelVariant} of our kernels runs in a JVM with {@link TimingMain}. The peers are Python
 * processes that answer the same requests.
 */
@NullMarked
package io.github.ulysses4j.gpucheck.timing;

import org.jspecify.annotations.NullMarked;
