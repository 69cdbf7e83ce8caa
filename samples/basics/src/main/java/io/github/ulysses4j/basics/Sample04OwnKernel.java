package io.github.ulysses4j.basics;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;
import java.util.stream.LongStream;

/** A custom attention kernel under Ulysses. The kernel gets all the tokens of some of the heads. */
public final class Sample04OwnKernel {
  private static final int SEQ = 64;

  private Sample04OwnKernel() {}

  /** Prints each rank's last output, which is half of that token's position. */
  public static void main(String[] args) {
    Ranks.call(2, Sample04OwnKernel::attend).forEach(System.out::println);
  }

  private static String attend(Communicator world) {
    var attention = SequenceParallelAttention.ulysses(world).withLocalAttention(new PlainLoops());
    var layout = attention.layout(SEQ);
    long tokens = layout.localLength(world.rank());
    try (var arena = TensorArena.on(world.device())) {
      Tensor zeros = arena.allocate(DType.F32, 1, tokens, 4, 8).fill(0);
      Tensor ramp = arena.allocate(DType.F32, zeros.shape());
      for (long i = 0; i < tokens; i++) {
        ramp.select(1, i).fill((double) layout.position(world.rank(), i));
      }
      var output =
          attention.forwardOnly(zeros, zeros, ramp, layout, AttentionOptions.causal(), arena);
      long last = tokens - 1;
      return "token %d: out = %.1f"
          .formatted(layout.position(world.rank(), last), output.out().get(0, last, 0, 0));
    }
  }

  /** The textbook forward pass. The call knows its tokens' positions, so masks need no offsets. */
  private static final class PlainLoops implements LocalAttention {
    @Override
    public void forward(AttentionCall call, AttentionOutput into) {
      AttentionOptions options = call.options();
      if (options.dropout() != 0 || options.sinks().isPresent()) {
        throw new UnsupportedOperationException("PlainLoops has no dropout and no sinks.");
      }
      for (long row = 0; row < call.q().size(0); row++) {
        for (int head = 0; head < call.q().size(2); head++) {
          for (long query = 0; query < call.q().size(1); query++) {
            attendOne(call, row, head, query, into);
          }
        }
      }
    }

    private static void attendOne(
        AttentionCall call, long row, int head, long query, AttentionOutput into) {
      long[] keys =
          LongStream.range(0, call.k().size(1))
              .filter(key -> call.isVisible(row, head, query, key))
              .toArray();
      double[] scores =
          Arrays.stream(keys).mapToDouble(key -> score(call, row, head, query, key)).toArray();
      // A query that sees no key gets an lse of -infinity and an output of 0, as strategies expect.
      double max = Arrays.stream(scores).max().orElse(0);
      double lse = max + Math.log(Arrays.stream(scores).map(score -> Math.exp(score - max)).sum());
      into.lse().set(new long[] {row, head, query}, lse);
      for (long d = 0; d < call.v().size(3); d++) {
        double sum = 0;
        for (int j = 0; j < keys.length; j++) {
          sum += Math.exp(scores[j] - lse) * call.v().get(row, keys[j], call.kvHeadOf(head), d);
        }
        into.out().set(new long[] {row, query, head, d}, sum);
      }
    }

    private static double score(AttentionCall call, long row, int head, long query, long key) {
      int dim = (int) call.q().size(3);
      double dot = 0;
      for (int d = 0; d < dim; d++) {
        dot += call.q().get(row, query, head, d) * call.k().get(row, key, call.kvHeadOf(head), d);
      }
      return call.score(row, head, query, key, dot);
    }

    /**
     * No state is kept from the forward pass, so the library's kernel can run the backward pass.
     */
    @Override
    public void backward(
        AttentionCall call,
        Tensor dout,
        Tensor lse,
        Tensor delta,
        Gradients into,
        boolean accumulate) {
      LocalAttention.on(call.q().device()).backward(call, dout, lse, delta, into, accumulate);
    }
  }
}
