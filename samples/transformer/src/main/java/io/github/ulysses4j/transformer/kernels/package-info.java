/** Norms, RoPE, SwiGLU, the loss and AdamW, on the CPU and on CUDA. Start with {@link Kernels}. */
@NullMarked
package io.github.ulysses4j.transformer.kernels;

import org.jspecify.annotations.NullMarked;
