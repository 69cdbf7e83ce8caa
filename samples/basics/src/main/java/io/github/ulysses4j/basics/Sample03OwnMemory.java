package io.github.ulysses4j.basics;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/**
 * Attention inside another framework. The library reads that framework's packed QKV memory in place
 * and writes to its tensors. The backward pass needs only the tensors that its autograd saved.
 */
public final class Sample03OwnMemory {
  private static final int SEQ = 256;
  private static final int HEADS = 4;
  private static final int DIM = 16;

  private Sample03OwnMemory() {}

  /** Prints each rank's last output, position / 2, and the gradient of that token's value. */
  public static void main(String[] args) {
    Ranks.call(2, Sample03OwnMemory::attend).forEach(System.out::println);
  }

  private static String attend(Communicator world) {
    long tokens = SEQ / world.size();
    // The arena is shared, not confined, because worker threads read the memory. It starts as
    // zeros.
    try (var memory = Arena.ofShared()) {
      // One projection's result, and its gradient: [batch, seq, 3, heads, dim].
      Tensor qkv = wrapNew(memory, 1, tokens, 3, HEADS, DIM);
      Tensor dqkv = wrapNew(memory, 1, tokens, 3, HEADS, DIM);
      Tensor out = wrapNew(memory, 1, tokens, HEADS, DIM);
      Tensor dout = wrapNew(memory, 1, tokens, HEADS, DIM).fill(1);
      Tensor lse = wrapNew(memory, 1, HEADS, tokens);
      long first = world.rank() * tokens; // each rank holds consecutive tokens
      for (long i = 0; i < tokens; i++) {
        qkv.select(2, 2).select(1, i).fill((double) (first + i));
      }

      // @start region=attention
      var attention = SequenceParallelAttention.ulysses(world);
      var layout = attention.layout(SEQ);
      var options = AttentionOptions.causal();
      Tensor q = qkv.select(2, 0); // strided views, each [batch, seq, heads, dim]
      Tensor k = qkv.select(2, 1);
      Tensor v = qkv.select(2, 2);
      attention.forwardOnly(q, k, v, layout, options, AttentionOutput.of(out, lse));
      // The library has kept nothing. Any time later, q, k, v, out and lse are all that it needs.
      var into = Gradients.of(dqkv.select(2, 0), dqkv.select(2, 1), dqkv.select(2, 2));
      attention.backward(q, k, v, out, lse, dout, layout, options, into);
      // @end

      // Query i gives each of its keys the weight 1 / (i + 1), so dv[j] sums that over i >= j.
      long last = tokens - 1;
      return "token %d: out = %.1f, dv = %.4f"
          .formatted(first + last, out.get(0, last, 0, 0), dqkv.get(0, last, 2, 0, 0));
    }
  }

  private static Tensor wrapNew(Arena memory, long... shape) {
    long elements = Arrays.stream(shape).reduce(1, Math::multiplyExact);
    MemorySegment segment = memory.allocate(JAVA_FLOAT, elements);
    return Tensor.wrap(segment, DType.F32, shape);
  }
}
