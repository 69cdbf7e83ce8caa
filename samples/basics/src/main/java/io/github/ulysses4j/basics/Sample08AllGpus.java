package io.github.ulysses4j.basics;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;

/**
 * A causal forward and backward pass over 64K tokens, on all the GPUs of this machine. It needs the
 * jar {@code ulysses4j-kernels}, and NCCL if there are several GPUs.
 */
public final class Sample08AllGpus {
  private static final int HEADS = 8;
  private static final int DIM = 128;

  private Sample08AllGpus() {}

  /**
   * Prints the last token's output, the gradient of its value, and the time. An optional argument
   * sets the number of tokens.
   */
  public static void main(String[] args) {
    long length = args.length == 0 ? 64 * 1024 : Long.parseLong(args[0]);
    int gpus = Cuda.deviceCount();
    if (gpus > 1) {
      Ranks.of(gpus).withNccl().run(world -> step(world, length)); // rank r opens GPU r
    } else {
      try (var gpu = CudaDevice.open(0);
          var world = Communicator.alone(gpu)) {
        step(world, length);
      }
    }
  }

  private static void step(Communicator world, long length) {
    var attention = SequenceParallelAttention.ulysses(world);
    var options = AttentionOptions.causal();
    var layout = attention.layout(length);
    long tokens = layout.localLength(world.rank());
    long[] shape = {1, tokens, HEADS, DIM}; // [batch, seq / ranks, heads, dim]

    try (var arena = TensorArena.on(world.device())) {
      // bf16 cannot hold large positions, so V[j] is j's parity: the mean of many is 1/2.
      float[] parities = new float[Math.toIntExact(tokens * HEADS * DIM)];
      for (int i = 0; i < parities.length; i++) {
        parities[i] = (float) (layout.position(world.rank(), i / (HEADS * DIM)) % 2);
      }
      Tensor q = arena.allocate(DType.BF16, shape).fill(0);
      Tensor k = arena.allocate(DType.BF16, shape).fill(1);
      Tensor v = arena.allocate(DType.BF16, shape).copyFrom(Tensor.wrap(parities, shape));
      Tensor dout = arena.allocate(DType.BF16, shape).fill(1);

      // Loads the kernels and reserves the memory, so that the step only queues work.
      attention.prepare(AttentionShape.of(q, k, v), layout, options);
      world.device().synchronize();
      world.barrier().await();

      long start = System.nanoTime();
      try (var pass = attention.forward(q, k, v, layout, options, arena)) {
        Tensor dv = pass.backward(dout).dv();
        world.device().synchronize(); // without this, only the queueing would be timed
        double millis = (double) (System.nanoTime() - start) / 1e6;

        if (tokens > 0 && layout.position(world.rank(), tokens - 1) == length - 1) {
          System.out.printf("out[%d] = %.2f%n", length - 1, ofLastToken(pass.out()));
          System.out.printf("dv[%d] = 1/%.0f%n", length - 1, 1 / ofLastToken(dv));
          System.out.printf("%d tokens, %d GPUs: %.1f ms%n", length, world.size(), millis);
        }
      }
    }
  }

  /** Java cannot read device memory in place, so this downloads a row. */
  private static float ofLastToken(Tensor shard) {
    return shard.select(1, shard.size(1) - 1).toFloatArray()[0];
  }
}
