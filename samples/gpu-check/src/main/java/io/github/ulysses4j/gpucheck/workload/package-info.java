/** Attention problems of any size on a GPU: their inputs, and the check of their results. */
@NullMarked
package io.github.ulysses4j.gpucheck.workload;

import org.jspecify.annotations.NullMarked;
