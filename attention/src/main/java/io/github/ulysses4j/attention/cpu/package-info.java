/**
 * FlashAttention-2 on the CPU. Nothing here is API.
 *
 * <p>{@link ForwardWorker} and {@link BackwardWorker} are the algorithm. Each thread packs tiles
 * into one {@code float[]}, in the two forms that {@code Panels} describes, and {@link
 * PanelKernels} does the arithmetic there. One side of the score matrix lies along the vector lanes
 * (queries forward, keys backward), so no step sums across lanes, and the order of every sum is
 * fixed.
 */
@NullMarked
package io.github.ulysses4j.attention.cpu;

import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import org.jspecify.annotations.NullMarked;
