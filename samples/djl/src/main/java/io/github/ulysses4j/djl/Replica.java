package io.github.ulysses4j.djl;

import ai.djl.Device;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.training.optimizer.Optimizer;
import ai.djl.training.tracker.Tracker;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.Tensor;
import java.util.Arrays;
import java.util.function.LongUnaryOperator;
import java.util.stream.LongStream;

/**
 * One rank's copy of the model, which it runs on its own tokens. Every rank makes the same calls.
 * One thread opens, uses and closes it.
 */
final class Replica implements AutoCloseable {
  private final Communicator world;
  private final SequenceParallelAttention attention;
  private final NDManager manager = NDManager.newBaseManager(Device.cpu());
  private final DjlTransformer model = new DjlTransformer(manager);
  private final Optimizer optimizer =
      Optimizer.adam().optLearningRateTracker(Tracker.fixed(3e-3f)).build();

  /** All ranks start from the weights of rank 0. */
  Replica(Communicator world, SequenceParallelAttention attention) {
    this.world = world;
    this.attention = attention;
    model
        .weights()
        .values()
        .forEach(weight -> world.broadcast(NDArrayTensors.of(weight), 0).await());
  }

  DjlTransformer model() {
    return model;
  }

  /** Returns the mean loss of predicting each next token, and gives every weight its gradient. */
  float computeGradients(int[] text) {
    TokenLayout layout = attention.layout(text.length - 1);
    long[] mine =
        LongStream.range(0, layout.localLength(world.rank()))
            .map(index -> layout.position(world.rank(), index))
            .toArray();
    float[] loss = new float[1];
    try (NDManager step = manager.newSubManager();
        var graph = new CutGraph(attention, layout, AttentionOptions.causal(), step)) {
      NDArray tokens = row(step, mine, position -> text[(int) position]);
      NDArray labels = row(step, mine, position -> text[(int) position + 1]);
      NDArray positions = row(step, mine, position -> position);
      NDArray share = model.loss(tokens, positions, labels, graph).div(layout.length());
      graph.backward(share);
      loss[0] = share.getFloat();
    }
    // So far, each rank has only its own tokens' part of the loss and of the gradients.
    for (NDArray weight : model.weights().values()) {
      try (NDArray gradient = weight.getGradient()) {
        world.allReduce(NDArrayTensors.of(gradient)).await();
      }
    }
    world.allReduce(Tensor.wrap(loss, 1)).await();
    return loss[0];
  }

  /**
   * Takes an optimizer step, and clears the gradients. All ranks have the same gradients, so their
   * weights stay equal.
   */
  void update() {
    model
        .weights()
        .forEach(
            (name, weight) -> {
              try (NDArray gradient = weight.getGradient()) {
                optimizer.update(name, weight, gradient);
                NDArrayTensors.of(gradient).fill(0);
              }
            });
  }

  private static NDArray row(NDManager step, long[] positions, LongUnaryOperator value) {
    return step.create(Arrays.stream(positions).map(value).toArray()).expandDims(0);
  }

  @Override
  public void close() {
    manager.close();
  }
}
