package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.Checks;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.Map;

/** One layer's attention as one rank sees it: everything but the tensors. */
record Problem(
    Communicator world,
    LocalAttention local,
    AttentionShape shape,
    TokenLayout layout,
    AttentionOptions options) {

  Problem {
    Checks.require(
        layout.ranks() == world.size(),
        "The layout is for %d ranks, but the communicator has %d. Get it from attention.layout.",
        layout.ranks(),
        world.size());
    options.checkFits(shape.batch(), shape.heads(), layout.length(), layout.keys().length());
  }

  /** Returns the problem that this rank's q, k and v belong to. */
  static Problem of(
      Communicator world,
      LocalAttention local,
      Qkv mine,
      TokenLayout layout,
      AttentionOptions options) {
    var shape = AttentionShape.of(mine.q(), mine.k(), mine.v());
    var problem = new Problem(world, local, shape, layout, options);
    layout.checkShard("q", mine.q(), 1, world.rank());
    layout.keys().checkShard("k", mine.k(), 1, world.rank());
    return problem;
  }

  /** Returns a call on these query heads, and on just the KV heads that they use. */
  AttentionCall call(Qkv qkv, Heads heads, AttentionOptions callOptions) {
    return AttentionCall.of(qkv.q(), qkv.k(), qkv.v(), callOptions)
        .withHeads(heads.first(), shape.heads(), shape.kvHeads());
  }

  long[] qShape() {
    return new long[] {shape.batch(), layout.localLength(world.rank()), shape.heads(), shape.dim()};
  }

  long[] outShape() {
    return withDim(qShape(), shape.valueDim());
  }

  long[] kShape() {
    long keys = layout.keys().localLength(world.rank());
    return new long[] {shape.batch(), keys, shape.kvHeads(), shape.dim()};
  }

  long[] vShape() {
    return withDim(kShape(), shape.valueDim());
  }

  private static long[] withDim(long[] rows, int dim) {
    return new long[] {rows[0], rows[1], rows[2], dim};
  }

  Qkv allocateInputs(Allocator allocator) {
    DType dtype = shape.dtype();
    return new Qkv(
        allocator.allocate(dtype, qShape()),
        allocator.allocate(dtype, kShape()),
        allocator.allocate(dtype, vShape()));
  }

  AttentionOutput allocateOutput(Allocator allocator) {
    return AttentionOutput.allocate(allocator, shape.dtype(), outShape());
  }

  Gradients allocateGradients(Allocator allocator) {
    Qkv like = allocateInputs(allocator);
    var gradients = Gradients.of(like.q(), like.k(), like.v());
    return options.sinks().isEmpty()
        ? gradients
        : gradients.withSinkGradient(allocator.allocate(DType.F32, shape.heads()));
  }

  void checkForward(Qkv mine, AttentionOutput into) {
    into.checkWritable(shape.dtype(), outShape());
    Checks.type("out", into.out(), shape.dtype());
    Aliases.checkForward(mine, options, into);
  }

  void checkBackward(Qkv mine, AttentionOutput output, Tensor dout, Gradients into) {
    mine.check();
    output.check();
    Checks.rows("out", output.out(), outShape());
    Checks.rows("dout", dout, outShape());
    Checks.type("dout", dout, shape.dtype());
    into.checkWritable(mine);
    var read = Map.of("dout", dout, "out", output.out(), "lse", output.lse());
    Aliases.checkBackward(mine, options, read, into);
    Checks.type("dq", into.dq(), shape.dtype());
    Checks.type("dk", into.dk(), shape.dtype());
    Checks.type("dv", into.dv(), shape.dtype());
    Checks.require(
        into.dsinks().isEmpty() || options.sinks().isPresent(),
        "There is a tensor for dsinks, but the options have no sinks. Leave out one or add the other.");
  }

  @Override
  public String toString() {
    return shape + "; " + layout + "; " + options;
  }
}
