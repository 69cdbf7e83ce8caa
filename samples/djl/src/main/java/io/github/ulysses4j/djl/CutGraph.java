package io.github.ulysses4j.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayDeque;
import java.util.Deque;

/**
 * One forward and backward pass of a DJL model through the library's attention. DJL cannot define a
 * custom backward pass, so the autograd graph is cut at each attention call, and the model
 * continues from new leaf tensors. Backward then runs one piece of the graph at a time, last piece
 * first. The library reads and writes DJL's memory in place.
 *
 * <p>One thread opens, uses and closes it.
 */
final class CutGraph implements Attention, AutoCloseable {
  /**
   * The outputs of the piece before an attention call, and the leaves that start the next piece.
   */
  private record Cut(NDArray qkv, NDArray residual, NDArray lse, Result leaves) {}

  private final SequenceParallelAttention attention;
  private final TokenLayout layout;
  private final AttentionOptions options;
  private final NDManager manager;
  private final Deque<Cut> cuts = new ArrayDeque<>();
  private final Recording recording = new Recording();

  CutGraph(
      SequenceParallelAttention attention,
      TokenLayout layout,
      AttentionOptions options,
      NDManager manager) {
    this.attention = attention;
    this.layout = layout;
    this.options = options;
    this.manager = manager;
  }

  @Override
  public Result apply(NDArray qkv, NDArray residual) {
    Shape shape = qkv.getShape(); // [batch, seq / ranks, 3, heads, dim]
    NDArray out = manager.create(new Shape(shape.get(0), shape.get(1), shape.get(3), shape.get(4)));
    NDArray lse = manager.create(new Shape(shape.get(0), shape.get(3), shape.get(1)));
    Tensor[] in = NDArrayTensors.unpack(qkv);
    var into = AttentionOutput.of(NDArrayTensors.of(out), NDArrayTensors.of(lse));
    recording.pausedFor(() -> attention.forwardOnly(in[0], in[1], in[2], layout, options, into));

    var leaves = new Result(leaf(out), leaf(residual.stopGradient()));
    cuts.push(new Cut(qkv, residual, lse, leaves));
    return leaves;
  }

  /** Adds the gradient of this rank's part of the loss to the weights. Every rank must call it. */
  void backward(NDArray loss) {
    recording.backward(loss);
    while (!cuts.isEmpty()) {
      Cut cut = cuts.pop();
      NDArray dqkv = backwardThroughAttention(cut);
      NDArray dresidual = cut.leaves().residual().getGradient();
      // The gradient of sum(x * dx) with respect to x is dx, so this seeds the earlier piece with
      // sum(q * dq + k * dk + v * dv), and likewise for the residual stream.
      recording.backward(cut.qkv().mul(dqkv).sum().add(cut.residual().mul(dresidual).sum()));
    }
  }

  private NDArray backwardThroughAttention(Cut cut) {
    NDArray dqkv = manager.create(cut.qkv().getShape());
    Tensor[] in = NDArrayTensors.unpack(cut.qkv());
    Tensor[] din = NDArrayTensors.unpack(dqkv);
    var out = NDArrayTensors.of(cut.leaves().out());
    var lse = NDArrayTensors.of(cut.lse());
    var dout = NDArrayTensors.of(cut.leaves().out().getGradient());
    var into = Gradients.of(din[0], din[1], din[2]);
    recording.pausedFor(
        () -> attention.backward(in[0], in[1], in[2], out, lse, dout, layout, options, into));
    return dqkv;
  }

  private static NDArray leaf(NDArray array) {
    array.setRequiresGradient(true);
    return array;
  }

  @Override
  public void close() {
    recording.close();
  }
}
