package io.github.ulysses4j.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.nn.norm.LayerNorm;
import ai.djl.training.ParameterStore;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.SequencedMap;

/** A two-layer language model over ASCII, built from DJL's blocks. It knows nothing of ranks. */
final class DjlTransformer {
  private static final int VOCABULARY = 128;
  private static final int MOST_TOKENS = 512;
  private static final int HEADS = 4;
  private static final int DIM = 16;
  private static final int WIDTH = HEADS * DIM;

  private record Layer(Block qkv, Block out, Block mlp) {}

  private final NDManager manager;
  private final ParameterStore store;
  private final SequencedMap<String, NDArray> weights = new LinkedHashMap<>();
  private final Block tokenEmbedding;
  private final Block positionEmbedding;
  private final List<Layer> layers;
  private final Block head;

  /** The weights are random, and belong to the manager. */
  DjlTransformer(NDManager manager) {
    this.manager = manager;
    store = new ParameterStore(manager, false);
    tokenEmbedding = add("tokens", VOCABULARY, linear(WIDTH));
    positionEmbedding = add("positions", MOST_TOKENS, linear(WIDTH));
    layers = List.of(layer("first"), layer("second"));
    head = add("head", WIDTH, normalized().add(linear(VOCABULARY)));
  }

  /** Returns every weight by name, in the same order for every model. */
  Map<String, NDArray> weights() {
    return weights;
  }

  /**
   * Returns the summed cross-entropy. The three arrays are integers, {@code [batch, seq]}, and the
   * attention must be causal.
   */
  NDArray loss(NDArray tokens, NDArray positions, NDArray labels, Attention attention) {
    long batch = tokens.size(0);
    long seq = tokens.size(1);
    NDArray hidden = // [batch, seq, width]
        run(tokenEmbedding, tokens.oneHot(VOCABULARY))
            .add(run(positionEmbedding, positions.oneHot(MOST_TOKENS)));
    for (Layer layer : layers) {
      NDArray qkv = run(layer.qkv(), hidden).reshape(batch, seq, 3, HEADS, DIM);
      Attention.Result attended = attention.apply(qkv, hidden);
      hidden = attended.residual().add(run(layer.out(), attended.out().reshape(batch, seq, WIDTH)));
      hidden = hidden.add(run(layer.mlp(), hidden));
    }
    return run(head, hidden).logSoftmax(-1).mul(labels.oneHot(VOCABULARY)).sum().neg();
  }

  private NDArray run(Block block, NDArray input) {
    return block.forward(store, new NDList(input), true).singletonOrThrow();
  }

  private Layer layer(String name) {
    Block mlp = normalized().add(linear(4 * WIDTH)).add(Activation.geluBlock()).add(linear(WIDTH));
    return new Layer(
        add(name + ".qkv", WIDTH, normalized().add(linear(3 * WIDTH))),
        add(name + ".out", WIDTH, linear(WIDTH)),
        add(name + ".mlp", WIDTH, mlp));
  }

  private Block add(String name, int inputWidth, Block block) {
    block.initialize(manager, DataType.FLOAT32, new Shape(1, 1, inputWidth));
    block
        .getParameters()
        .forEach(p -> weights.put(name + "." + p.getKey(), p.getValue().getArray()));
    return block;
  }

  private static SequentialBlock normalized() {
    return new SequentialBlock().add(LayerNorm.builder().axis(2).build());
  }

  private static Block linear(int width) {
    return Linear.builder().setUnits(width).optBias(false).build();
  }
}
