package io.github.ulysses4j.basics;

import static io.github.ulysses4j.collectives.MeshAxis.PIPELINE;
import static io.github.ulysses4j.collectives.MeshAxis.TENSOR;
import static io.github.ulysses4j.collectives.MeshAxis.ULYSSES;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.basics.Sample09Mesh.Model;
import io.github.ulysses4j.collectives.MeshShape;
import io.github.ulysses4j.memory.Tensor;
import java.util.function.Function;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Checks the gradients by finite differences. The sample only compares its own code on one rank and
 * on eight, which would not reveal a wrong formula.
 */
class MeshSampleTest {
  private static final MeshShape SHAPE = MeshShape.of(PIPELINE, 2).with(TENSOR, 2).with(ULYSSES, 2);
  private static final double STEP = 0.01;

  static Stream<Function<Model, Tensor>> variables() {
    return Stream.of(Model::input, Model::qkvWeights, Model::outWeights);
  }

  @ParameterizedTest(name = "{index}")
  @MethodSource("variables")
  void aGradientPredictsTheChangeInTheLoss(Function<Model, Tensor> variable) {
    Tensor gradient = variable.apply(Sample09Mesh.run(8, SHAPE, Model.random(1)));
    double norm = Math.sqrt(dot(gradient, gradient));
    double rise =
        lossAfter(variable, gradient, STEP / norm) - lossAfter(variable, gradient, -STEP / norm);
    assertThat(rise / (2 * STEP)).isCloseTo(norm, withinPercentage(0.1));
  }

  /**
   * The loss is the dot product of the output with the output gradient that the sample is given.
   */
  private static double lossAfter(Function<Model, Tensor> variable, Tensor direction, double step) {
    Model given = Model.random(1);
    float[] change = direction.toFloatArray();
    for (int i = 0; i < change.length; i++) {
      change[i] *= (float) step;
    }
    variable.apply(given).add(Tensor.wrap(change, direction.shape()));
    return dot(Sample09Mesh.run(8, SHAPE, given).output(), given.output());
  }

  private static double dot(Tensor left, Tensor right) {
    float[] a = left.toFloatArray();
    float[] b = right.toFloatArray();
    return IntStream.range(0, a.length).mapToDouble(i -> (double) a[i] * b[i]).sum();
  }
}
