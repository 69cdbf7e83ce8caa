package io.github.ulysses4j.basics;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.function.Consumer;

/** Causal attention, forward and backward, over a sequence that four ranks share. */
public final class Sample01Ulysses {
  private Sample01Ulysses() {}

  /** Prints the last token's output, 1023 / 2, and the gradient of its value, 1 / 1024. */
  public static void main(String[] args) {
    // @start region=readme
    Consumer<Communicator> eachRank =
        world -> {
          var attention = SequenceParallelAttention.ulysses(world);
          var layout = attention.layout(1024); // which tokens each rank holds
          long tokens = layout.localLength(world.rank());
          long[] shape = {1, tokens, 4, 64}; // [batch, seq / ranks, heads, dim]

          try (var arena = TensorArena.on(world.device())) {
            // With Q = 0 and V[j] = j, a token's output is the mean of the positions it sees.
            Tensor q = arena.allocate(DType.F32, shape).fill(0);
            Tensor k = arena.allocate(DType.F32, shape).fill(1);
            Tensor v = arena.allocate(DType.F32, shape);
            for (long i = 0; i < tokens; i++) {
              v.select(1, i).fill((double) layout.position(world.rank(), i));
            }
            Tensor dout = arena.allocate(DType.F32, shape).fill(1);

            try (var pass = attention.forward(q, k, v, layout, AttentionOptions.causal(), arena)) {
              Tensor dv = pass.backward(dout).dv();
              if (world.rank() == world.size() - 1) {
                System.out.printf("out[1023] = %.1f%n", pass.out().get(0, tokens - 1, 0, 0));
                System.out.printf("dv[1023] = 1/%.0f%n", 1 / dv.get(0, tokens - 1, 0, 0));
              }
            }
          }
        };
    Ranks.run(4, eachRank);
    // @end
  }
}
