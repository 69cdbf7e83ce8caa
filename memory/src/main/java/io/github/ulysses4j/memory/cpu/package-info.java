/** CPU kernels: the matrix products, conversions and row operations, vector and scalar. */
@NullMarked
package io.github.ulysses4j.memory.cpu;

import org.jspecify.annotations.NullMarked;
