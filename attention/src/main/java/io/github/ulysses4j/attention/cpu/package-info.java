/**
 * FlashAttention-2 on the CPU. Start with {@link ForwardWorker} and {@link BackwardWorker}, which
 * are the algorithm; {@link CpuKernel} gives them their work, and the package {@code scores}
 * applies the masks. Nothing here is API.
 *
 * <p>The passes cut the score matrix in three ways. Its <i>columns</i> are the side that runs along
 * the vector lanes: the queries in the forward pass, and the keys in the backward pass. So no step
 * sums across lanes, and the order of every sum is fixed.
 *
 * <ul>
 *   <li>A <i>strip</i> is up to 2,048 consecutive columns, and is one thread's work item.
 *   <li>A <i>tile</i> is the 96 or 128 consecutive rows that a strip processes at a time.
 *   <li>A <i>panel</i> is two vectors of columns, the width that one kernel call computes.
 * </ul>
 *
 * <p>Each thread copies its operands into one {@code float[] w}, its workspace, as the panels and
 * <i>wide matrices</i> that {@code Panels} describes. An {@code int} that is named after a matrix
 * is that matrix's offset in {@code w}.
 */
@NullMarked
package io.github.ulysses4j.attention.cpu;

import org.jspecify.annotations.NullMarked;
