/**
 * The arithmetic on tiles that the forward pass, the backward pass and decoding share, and the
 * accessors that copy tensor rows into tiles. Start with {@link PanelKernels}. Nothing here is API.
 */
@NullMarked
package io.github.ulysses4j.attention.cpu.kernels;

import org.jspecify.annotations.NullMarked;
