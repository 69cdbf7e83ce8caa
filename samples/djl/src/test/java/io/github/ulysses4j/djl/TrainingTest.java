package io.github.ulysses4j.djl;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import ai.djl.Device;
import ai.djl.engine.Engine;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.collectives.Ranks;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

@Timeout(300)
@ExtendWith(OfflineDjl.class)
class TrainingTest {
  /** 101 predictions, which no number of ranks here divides. */
  private static final int[] TEXT = new Random(1).ints(102, 0, 128).toArray();

  private record Step(float loss, Map<String, float[]> weights, Map<String, float[]> gradients) {}

  @ParameterizedTest
  @CsvSource({"ULYSSES, 1", "ULYSSES, 4", "RING, 3", "USP, 8"})
  void everyRankHasTheGradientsOfAttentionInDjlsOwnOperations(Strategy strategy, int ranks) {
    List<Step> steps =
        Ranks.call(
            ranks,
            world -> {
              try (var replica =
                  new Replica(world, SequenceParallelAttention.of(strategy, world))) {
                // The second step shows that gradients are cleared and that weights stay equal.
                replica.computeGradients(TEXT);
                replica.update();
                return stepOf(replica.model(), replica.computeGradients(TEXT));
              }
            });

    Step expected = inPlainDjl(steps.getFirst().weights());
    assertThat(expected.gradients()).hasSize(21);
    for (Step step : steps) {
      assertThat(step.loss()).isCloseTo(expected.loss(), within(1e-5f));
      expected
          .gradients()
          .forEach(
              (name, gradient) -> {
                float largest = 0;
                for (float element : gradient) {
                  largest = Math.max(largest, Math.abs(element));
                }
                assertThat(largest).as(name).isPositive();
                assertThat(step.gradients().get(name))
                    .as(name)
                    .containsExactly(gradient, within(1e-5f * largest));
              });
    }
  }

  @Test
  void aRankThatFailsInItsTurnReleasesTheOthers() {
    int[] unknownToken = TEXT.clone();
    unknownToken[50] = 999;
    assertThatThrownBy(
            () ->
                Ranks.run(
                    3,
                    world -> {
                      try (var replica =
                          new Replica(world, SequenceParallelAttention.ulysses(world))) {
                        replica.computeGradients(unknownToken);
                      }
                    }))
        .hasMessageContaining("Rank 1");
  }

  @Test
  void theSampleLearnsItsText() {
    PrintStream out = System.out;
    var captured = new ByteArrayOutputStream();
    System.setOut(new PrintStream(captured, true, UTF_8));
    try {
      DjlTrainingMain.main(new String[0]);
    } finally {
      System.setOut(out);
    }
    List<Float> losses =
        captured.toString(UTF_8).lines().map(l -> Float.valueOf(l.replaceAll(".* ", ""))).toList();
    assertThat(losses.getFirst()).isGreaterThan(4);
    assertThat(losses.getLast()).isLessThan(0.5f);
  }

  /** One graph over the whole sequence, computed without ulysses4j. */
  private static Step inPlainDjl(Map<String, float[]> weights) {
    try (NDManager manager = NDManager.newBaseManager(Device.cpu())) {
      var model = new DjlTransformer(manager);
      model
          .weights()
          .forEach((name, w) -> w.toByteBuffer(true).asFloatBuffer().put(weights.get(name)));
      int seq = TEXT.length - 1;
      long[] text = Arrays.stream(TEXT).asLongStream().toArray();
      NDArray tokens = manager.create(Arrays.copyOfRange(text, 0, seq)).expandDims(0);
      NDArray labels = manager.create(Arrays.copyOfRange(text, 1, seq + 1)).expandDims(0);
      NDArray positions = manager.arange(0, seq, 1, DataType.INT64).expandDims(0);
      try (var collector = Engine.getInstance().newGradientCollector()) {
        NDArray loss = model.loss(tokens, positions, labels, TrainingTest::attend).div(seq);
        collector.backward(loss);
        return stepOf(model, loss.getFloat());
      }
    }
  }

  private static Attention.Result attend(NDArray qkv, NDArray residual) {
    NDArray q = qkv.get(":, :, 0").swapAxes(1, 2); // [batch, heads, seq, dim]
    NDArray k = qkv.get(":, :, 1").swapAxes(1, 2);
    NDArray v = qkv.get(":, :, 2").swapAxes(1, 2);
    NDArray index = qkv.getManager().arange((int) q.size(2));
    NDArray later = index.expandDims(0).gt(index.expandDims(1)).toType(DataType.FLOAT32, false);
    NDArray scores =
        q.matMul(k.swapAxes(2, 3)).div(Math.sqrt((double) q.size(3))).sub(later.mul(1e30f));
    return new Attention.Result(scores.softmax(-1).matMul(v).swapAxes(1, 2), residual);
  }

  private static Step stepOf(DjlTransformer model, float loss) {
    return new Step(loss, copy(model, weight -> weight), copy(model, NDArray::getGradient));
  }

  private static Map<String, float[]> copy(DjlTransformer model, UnaryOperator<NDArray> part) {
    var copies = new HashMap<String, float[]>();
    model.weights().forEach((name, weight) -> copies.put(name, part.apply(weight).toFloatArray()));
    return copies;
  }
}
