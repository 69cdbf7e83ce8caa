package io.github.ulysses4j.attention.cost;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Matmul;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.math.BigInteger;
import java.util.EnumSet;
import java.util.List;
import java.util.Set;

/**
 * Work for a {@link Calibration} to time on one device, in a shape's type and dims. Each method
 * allocates in the arena, and returns the work.
 */
final class CalibrationProbes {
  /** One head leaves room for the longest rows of scores. */
  static final int SCORE_HEADS = 1;

  /** A length for which {@code prepare} has the JIT compile the CPU's vector kernels. */
  private static final long WARMUP_TOKENS = 1 << 16;

  private static final long WARMUP_NANOS = 700_000_000;
  private static final Set<DType> WARMED_UP = EnumSet.noneOf(DType.class);

  private final Device device;
  private final LocalAttention kernel;
  final AttentionShape shape;

  CalibrationProbes(Device device, AttentionShape like) {
    this.device = device;
    // On a CPU the number of heads matters, since it sets the stride between a head's rows.
    int heads = device instanceof CudaDevice ? 16 : Math.clamp(like.heads(), 2, 8);
    int group =
        BigInteger.valueOf(heads).gcd(BigInteger.valueOf(like.heads() / like.kvHeads())).intValue();
    shape =
        AttentionShape.of(like.dtype(), 1, heads, like.dim())
            .withKvHeads(heads / group)
            .withValueDim(like.valueDim());
    kernel = LocalAttention.on(device);
  }

  /** Loads a GPU's kernels, or has the JIT compile a CPU's. */
  void warmUp() {
    boolean gpu = device instanceof CudaDevice;
    kernel.prepare(
        shape, TokenLayout.contiguous(gpu ? 64 : WARMUP_TOKENS, 1), AttentionOptions.causal());
    if (!gpu) {
      warmUpJit(shape);
    }
  }

  /**
   * Runs on one thread, to leave a core for the JIT compiler. All ranks at once would starve it.
   */
  private static synchronized void warmUpJit(AttentionShape shape) {
    if (!WARMED_UP.add(shape.dtype())) {
      return;
    }
    try (var device = Device.openCpu(Runnable::run, 1);
        var alone = Communicator.alone(device);
        var arena = TensorArena.on(device)) {
      var probes = new CalibrationProbes(device, shape);
      List<Runnable> all =
          List.of(
              probes.products(100, 200, arena),
              probes.sumAndCopy(128, DType.F32, arena),
              probes.sumAndCopy(128, shape.dtype(), arena),
              probes.scores(alone, 200, true, arena));
      for (long start = System.nanoTime(); System.nanoTime() - start < WARMUP_NANOS; ) {
        all.forEach(Runnable::run);
      }
    }
  }

  /** Returns the bytes of a token of all heads, in f32. */
  long tokenBytes() {
    return (long) shape.heads() * Math.max(shape.dim(), shape.valueDim()) * Float.BYTES;
  }

  Runnable forward(long tokens, AttentionOptions options, TensorArena arena) {
    Qkv qkv = inputs(tokens, arena);
    var call = AttentionCall.of(qkv.q(), qkv.k(), qkv.v(), options);
    AttentionOutput output = output(qkv, arena);
    output.out().fill(0); // so that no timed run is the first to touch it
    return () -> kernel.forward(call, output);
  }

  /** The lse is a constant, which saves a forward pass. It keeps every weight between 0 and 1. */
  Runnable backward(long tokens, AttentionOptions options, TensorArena arena) {
    Qkv qkv = inputs(tokens, arena);
    var call = AttentionCall.of(qkv.q(), qkv.k(), qkv.v(), options);
    Tensor statistic = arena.allocate(DType.F32, 1, shape.heads(), tokens).fill(8);
    var into =
        inputs(tokens, arena).kv().withDq(arena.allocate(DType.F32, qkv.q().shape()).fill(0));
    Tensor dout = rows(tokens, shape.heads(), shape.valueDim(), arena);
    return () -> kernel.backward(call, dout, statistic, statistic, into, false);
  }

  /** Returns the three products of a square linear layer. */
  Runnable products(long rows, long width, TensorArena arena) {
    Tensor x = arena.allocate(shape.dtype(), rows, width).fill(0.5);
    Tensor y = arena.allocate(shape.dtype(), rows, width).fill(0.5);
    Tensor w = arena.allocate(shape.dtype(), width, width).fill(0.5);
    Tensor dw = arena.allocate(DType.F32, width, width).fill(0);
    return () -> {
      Matmul.multiply(y, x, w.transpose(0, 1));
      Matmul.multiply(y, x, w);
      Matmul.multiply(dw, y.transpose(0, 1), x, 1, 1);
    };
  }

  /** Returns a sum and a strided copy, which are what the strategies do between kernels. */
  Runnable sumAndCopy(long tokens, DType dtype, TensorArena arena) {
    Tensor sum = arena.allocate(dtype, tokens, shape.heads(), shape.valueDim()).fill(1);
    Tensor term = arena.allocate(dtype, sum.shape()).fill(0);
    Tensor copy = arena.allocate(DType.F32, shape.heads(), tokens, shape.valueDim()).fill(0);
    return () -> copy.transpose(0, 1).copyFrom(sum.add(term));
  }

  /** Returns the bytes that {@link #sumAndCopy} reads and writes. */
  double sumAndCopyBytes(long tokens, DType dtype) {
    return (double) tokens
        * shape.heads()
        * shape.valueDim()
        * (4 * dtype.byteSize() + Float.BYTES);
  }

  /** Returns colai's causal forward pass on one rank, and if asked its backward pass too. */
  Runnable scores(Communicator alone, long tokens, boolean backward, TensorArena arena) {
    var colai = SequenceParallelAttention.of(Strategy.COLAI, alone);
    Qkv qkv = inputs(tokens, SCORE_HEADS, SCORE_HEADS, arena);
    TokenLayout layout = colai.layout(tokens);
    return () -> {
      try (var results = TensorArena.on(device);
          var pass =
              colai.forward(
                  qkv.q(), qkv.k(), qkv.v(), layout, AttentionOptions.causal(), results)) {
        if (backward) {
          pass.backward(qkv.v());
        }
      }
    };
  }

  private Qkv inputs(long tokens, TensorArena arena) {
    return inputs(tokens, shape.heads(), shape.kvHeads(), arena);
  }

  private Qkv inputs(long tokens, int heads, int kvHeads, TensorArena arena) {
    return new Qkv(
        rows(tokens, heads, shape.dim(), arena),
        rows(tokens, kvHeads, shape.dim(), arena),
        rows(tokens, kvHeads, shape.valueDim(), arena));
  }

  private Tensor rows(long tokens, int heads, int dim, TensorArena arena) {
    return arena.allocate(shape.dtype(), 1, tokens, heads, dim).fill(0.25);
  }

  private AttentionOutput output(Qkv qkv, TensorArena arena) {
    return ForwardResult.allocate(
            arena::allocate, shape.dtype(), 1, qkv.q().size(1), shape.heads(), shape.valueDim())
        .asOutput();
  }
}
