/**
 * Exact attention over a sequence that is split across ranks. Start with {@link
 * SequenceParallelAttention}: a {@link TokenLayout} says which tokens each rank holds, and {@link
 * AttentionOptions} says which keys each query sees. {@link LocalAttention} is the one-rank kernel
 * under every strategy, and the place to plug in your own. For inference, see {@link KvCache}, and
 * for predictions, {@link CostModel}.
 *
 * <p>The caller owns every tensor that it passes, and results belong to the arena that it names.
 *
 * {@snippet :
 * Ranks.run(4, world -> {
 *   var attention = SequenceParallelAttention.ulysses(world);
 *   var layout = attention.layout(1 << 20);
 *   try (var arena = TensorArena.on(world.device());
 *       var pass = attention.forward(q, k, v, layout, AttentionOptions.causal(), arena)) {
 *     Gradients gradients = pass.backward(dout); // q, k, v, dout: this rank's tokens
 *   }
 * });
 * }
 */
@NullMarked
package io.github.ulysses4j.attention;

import org.jspecify.annotations.NullMarked;
