/**
 * Attention problems of any size on a GPU. {@link ProblemSpec} describes one, {@link
 * ProblemTensors} holds its inputs, and {@link ResultCheck} compares its results with float64.
 */
@NullMarked
package io.github.ulysses4j.gpucheck.workload;

import org.jspecify.annotations.NullMarked;
