package io.github.ulysses4j.attention;

import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.function.Supplier;

/**
 * A forward pass that is ready for its backward pass. Where the strategy exchanges q, k and v by
 * heads, it keeps them so, and they need not cross again. It also borrows the caller's q, k, v and
 * the output, which must stay open and unchanged until the last {@link #backward}.
 *
 * <p>The caller closes it, and uses it on one thread at a time.
 */
public final class AttentionPass implements AutoCloseable {
  private final Step step;

  /** The same on all ranks, so that two open passes of one shape cannot pass for each other. */
  private final long number;

  private final Qkv mine;
  private final AttentionOutput output;
  private final TensorArena kept;
  private final TensorArena results;
  private boolean closed;

  AttentionPass(
      Step step,
      long number,
      Qkv mine,
      AttentionOutput output,
      TensorArena kept,
      TensorArena results) {
    this.step = step;
    this.number = number;
    this.mine = mine;
    this.output = output;
    this.kept = kept;
    this.results = results;
  }

  /** Returns this rank's output, {@code [batch, seq / ranks, heads, valueDim]}. */
  public Tensor out() {
    return output.out();
  }

  /** Returns this rank's log-sum-exp, f32 {@code [batch, heads, seq / ranks]}. */
  public Tensor lse() {
    return output.lse();
  }

  /**
   * Runs the backward pass; every rank must, on this same pass. The gradients belong to the arena
   * that {@code forward} was given, or to this pass if it was given none.
   *
   * @param dout the gradient of {@link #out}, in its shape and type
   */
  public Gradients backward(Tensor dout) {
    return backward(dout, () -> step.problem().allocateGradients(results::allocate));
  }

  /** Runs the backward pass into the caller's tensors, and returns them. */
  public Gradients backward(Tensor dout, Gradients into) {
    return backward(dout, () -> into);
  }

  private Gradients backward(Tensor dout, Supplier<Gradients> gradients) {
    return CollectiveCall.run(
        step.problem().world(),
        () -> {
          checkOpen();
          Gradients into = gradients.get();
          step.problem().checkBackward(mine, output, dout, into);
          step.agree("backward through a pass, that of call " + number);
          step.backward(mine, output, dout, into);
          return into;
        });
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException(
          "This pass is closed. Call backward before closing it, or call"
              + " SequenceParallelAttention.backward with the saved tensors.");
    }
  }

  /** Frees what the pass kept. Results in the caller's arena stay. Closing twice is harmless. */
  @Override
  public void close() {
    closed = true;
    kept.close();
  }
}
