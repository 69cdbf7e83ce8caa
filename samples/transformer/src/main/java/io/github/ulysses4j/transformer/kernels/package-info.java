/** What the model computes besides matmul and attention, on the CPU and on CUDA. */
@NullMarked
package io.github.ulysses4j.transformer.kernels;

import org.jspecify.annotations.NullMarked;
