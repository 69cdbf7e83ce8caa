package io.github.ulysses4j.attention;

import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Objects;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * A forward pass that is ready for its backward pass. If the strategy has exchanged q, k and v, the
 * pass keeps the exchanged copies, so that they are not sent again. It also borrows the caller's q,
 * k, v and the output, which must stay open and unchanged until the last {@link #backward}.
 *
 * <p>The caller closes it, and uses it on one thread at a time.
 */
public final class AttentionPass implements AutoCloseable {
  private final CheckedStep step;

  /** The same on all ranks, so that ranks notice if they use different open passes of one shape. */
  private final long number;

  private final AttentionOutput output;
  private final TensorArena kept;
  private final TensorArena results;
  private boolean closed;

  /** Runs the forward pass. Without an arena for the gradients, the pass owns them. */
  AttentionPass(CheckedStep step, AttentionOutput output, @Nullable TensorArena results) {
    this.step = step;
    this.output = output;
    kept = TensorArena.on(step.world.device());
    this.results = results == null ? kept : results;
    try {
      number = step.forward(output, kept);
    } catch (Throwable e) {
      kept.close();
      throw e;
    }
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
   * Runs the backward pass. Every rank must call it, on this same pass. The gradients belong to the
   * arena that {@code forward} was given, or to this pass if it was given none.
   *
   * @param dout the gradient of {@link #out}, in its shape and type
   */
  public Gradients backward(Tensor dout) {
    return run(dout, null, () -> step.allocateGradients(results));
  }

  /** Runs the backward pass into the caller's tensors, and returns them. */
  public Gradients backward(Tensor dout, Gradients into) {
    return run(dout, null, () -> into);
  }

  /**
   * As {@link #backward(Tensor)}, for a loss that also depends on the lse, as it does where the
   * caller merges partial results.
   *
   * @param dlse the gradient of {@link #lse}, in its shape and type
   */
  public Gradients backward(Tensor dout, Tensor dlse) {
    return run(dout, Objects.requireNonNull(dlse, "dlse"), () -> step.allocateGradients(results));
  }

  /** As {@link #backward(Tensor, Tensor)}, into the caller's tensors. */
  public Gradients backward(Tensor dout, Tensor dlse, Gradients into) {
    return run(dout, Objects.requireNonNull(dlse, "dlse"), () -> into);
  }

  private Gradients run(Tensor dout, @Nullable Tensor dlse, Supplier<Gradients> gradients) {
    return CollectiveCall.run(
        step.world,
        () -> {
          checkOpen();
          String call = "backward through a pass, that of call " + number;
          return step.backward(call, output, dout, dlse, gradients.get());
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
