package io.github.ulysses4j.basics;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;

/** Ring attention with packed documents (varlen) and a sliding window, from unsharded tensors. */
public final class Sample02PackedRing {
  private static final int SEQ = 256;
  private static final int SEQ_AXIS = 1;

  private Sample02PackedRing() {}

  /** Prints the mean of the positions that some queries see. */
  public static void main(String[] args) {
    // Three documents. A query sees itself and up to 16 earlier tokens of its own document.
    var options = AttentionOptions.causal().withDocuments(0, 100, 130, SEQ).withWindow(16, 0);

    try (var arena = TensorArena.on(Device.cpu())) {
      long[] shape = {1, SEQ, 2, 16}; // [batch, seq, heads, dim]
      Tensor zeros = arena.allocate(DType.F32, shape).fill(0);
      Tensor ramp = arena.allocate(DType.F32, shape);
      for (int j = 0; j < SEQ; j++) {
        ramp.select(SEQ_AXIS, j).fill(j);
      }
      Tensor out = arena.allocate(DType.F32, shape);

      Ranks.run(4, world -> attend(world, zeros, zeros, ramp, options, out));

      System.out.printf("out[99] = %.1f, the mean of 83..99%n", out.get(0, 99, 0, 0));
      System.out.printf("out[100] = %.1f, a document's first token%n", out.get(0, 100, 0, 0));
      System.out.printf("out[135] = %.1f, the mean of 130..135%n", out.get(0, 135, 0, 0));
    }
  }

  private static void attend(
      Communicator world, Tensor q, Tensor k, Tensor v, AttentionOptions options, Tensor out) {
    var attention = SequenceParallelAttention.ring(world);
    // A ring's layout is a zigzag: each rank holds an early chunk and a late one.
    TokenLayout layout = attention.layout(SEQ);
    int rank = world.rank();
    try (var arena = TensorArena.on(world.device())) {
      Tensor myQ = layout.shard(q, SEQ_AXIS, rank, arena);
      Tensor myK = layout.shard(k, SEQ_AXIS, rank, arena);
      Tensor myV = layout.shard(v, SEQ_AXIS, rank, arena);
      AttentionOutput mine = attention.forwardOnly(myQ, myK, myV, layout, options, arena);
      layout.unshard(mine.out(), SEQ_AXIS, rank, out);
    }
  }
}
