package io.github.ulysses4j.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import ai.djl.Device;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.transformer.ScaledDotProductAttentionBlock;
import ai.djl.training.ParameterStore;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.Padding;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.Tensor;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

@Timeout(300)
@ExtendWith(OfflineDjl.class)
class MaskedAttentionTest {
  private static final long[] LENGTHS = {50, 1, 23};
  private static final int HEADS = 4;
  private static final Shape HIDDEN = new Shape(LENGTHS.length, 50, 32);
  private static final AttentionOptions PADDED =
      AttentionOptions.full().withPadding(Padding.right(LENGTHS));

  @Test
  void realTokensGetTheOutputOfDjlsBlockEvenWithNaNInThePadding() {
    try (var batch = new PaddedBatch()) {
      float[] expected = batch.inDjl().mul(batch.real).toFloatArray();
      NDArray withNaN = batch.hidden.mul(batch.real).div(batch.real);
      assertThat(batch.attention.infer(withNaN, PADDED).mul(batch.real).toFloatArray())
          .containsExactly(expected, within(1e-5f));
    }
  }

  @ParameterizedTest
  @CsvSource({"ULYSSES, 1", "ULYSSES, 4", "RING, 3"})
  void theInputAndTheWeightsGetTheGradientsOfDjlsBlock(Strategy strategy, int ranks) {
    Map<String, float[]> expected;
    try (var batch = new PaddedBatch();
        var collector = Engine.getInstance().newGradientCollector()) {
      collector.backward(batch.hidden.add(batch.inDjl()).mul(batch.dout).sum());
      expected = batch.gradients();
    }
    assertThat(expected).hasSize(9);

    Map<String, float[]> actual = Ranks.call(ranks, world -> gradients(strategy, world)).getFirst();
    expected.forEach(
        (name, gradient) ->
            assertThat(actual.get(name)).as(name).containsExactly(gradient, within(1e-4f)));
  }

  private static Map<String, float[]> gradients(Strategy strategy, Communicator world) {
    var attention = SequenceParallelAttention.of(strategy, world);
    TokenLayout layout = attention.layout(HIDDEN.get(1));
    long[] mine =
        LongStream.range(0, layout.localLength(world.rank()))
            .map(index -> layout.position(world.rank(), index))
            .toArray();
    try (var batch = new PaddedBatch()) {
      try (var graph = new CutGraph(attention, layout, PADDED, batch.manager)) {
        // [seq / ranks, seq]: a product with it picks this rank's tokens.
        NDArray pick = batch.manager.create(mine).oneHot((int) layout.length());
        NDArray out = batch.attention.addTo(pick.matMul(batch.hidden), graph);
        graph.backward(out.mul(pick.matMul(batch.dout)).sum());
      }
      Map<String, float[]> sums = batch.gradients();
      sums.values().forEach(share -> world.allReduce(Tensor.wrap(share, share.length)).await());
      return sums;
    }
  }

  /** DJL's block and its input, with the same random numbers each time. */
  private static final class PaddedBatch implements AutoCloseable {
    private final Random random = new Random(1);
    final NDManager manager = NDManager.newBaseManager(Device.cpu());
    final ScaledDotProductAttentionBlock block =
        ScaledDotProductAttentionBlock.builder()
            .setEmbeddingSize((int) HIDDEN.get(2))
            .setHeadCount(HEADS)
            .optAttentionProbsDropoutProb(0)
            .build();
    final MaskedAttention attention =
        new MaskedAttention(block, HEADS, new ParameterStore(manager, false));
    final NDArray hidden = randomized(manager.create(HIDDEN), 1);

    /** {@code [batch, seq, 1]}: 1 for a real token, and 0 for padding. */
    final NDArray real =
        manager
            .create(LENGTHS)
            .expandDims(1)
            .gt(manager.arange((int) HIDDEN.get(1)))
            .toType(DataType.FLOAT32, false)
            .expandDims(2);

    final NDArray dout = randomized(manager.create(HIDDEN), 1).mul(real);

    PaddedBatch() {
      block.initialize(manager, DataType.FLOAT32, HIDDEN);
      block.getParameters().values().forEach(weight -> randomized(weight.getArray(), 0.2f));
      hidden.setRequiresGradient(true);
    }

    NDArray inDjl() {
      NDArray mask = real.swapAxes(1, 2).repeat(1, HIDDEN.get(1)); // [batch, seq, seq]
      return block.forward(attention.store(), new NDList(hidden, mask), true).singletonOrThrow();
    }

    Map<String, float[]> gradients() {
      var gradients = new TreeMap<>(Map.of("input", hidden.getGradient().toFloatArray()));
      block
          .getParameters()
          .forEach(
              p -> gradients.put(p.getKey(), p.getValue().getArray().getGradient().toFloatArray()));
      return gradients;
    }

    private NDArray randomized(NDArray array, float deviation) {
      var values = array.toByteBuffer(true).asFloatBuffer();
      while (values.hasRemaining()) {
        values.put(deviation * (float) random.nextGaussian());
      }
      return array;
    }

    @Override
    public void close() {
      manager.close();
    }
  }
}
