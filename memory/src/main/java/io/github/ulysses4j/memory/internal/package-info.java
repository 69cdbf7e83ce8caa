/**
 * Helpers that this module shares with the sibling modules. Nothing here is API. Start with {@link
 * MemoryInternals}, the bridge to package-private methods. {@link TensorDigest} and {@link
 * RowComparison} let ranks check that they agree, and {@link ShippedKernels} loads CUDA kernels.
 */
@NullMarked
package io.github.ulysses4j.memory.internal;

import org.jspecify.annotations.NullMarked;
