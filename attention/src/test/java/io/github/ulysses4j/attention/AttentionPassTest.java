package io.github.ulysses4j.attention;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F16;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.github.ulysses4j.attention.cpu.WarmKernels;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.CaseTensors;
import io.github.ulysses4j.attention.testing.RankSetup;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.attention.testing.TestSchemes;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/** The two routes to the gradients: through an {@link AttentionPass}, and from saved tensors. */
class AttentionPassTest {
  @BeforeAll
  static void useVectorKernels() {
    WarmKernels.require();
  }

  static Stream<Arguments> schemes() {
    return IntStream.of(1, 4)
        .boxed()
        .flatMap(
            ranks -> TestSchemes.all(ranks).stream().map(scheme -> Arguments.of(scheme, ranks)));
  }

  @ParameterizedTest
  @MethodSource("schemes")
  void twoLayersRunBackwardFromSavedTensorsWithTheBitsOfTheirPasses(Scheme scheme, int ranks) {
    Strategy strategy = scheme.strategy();
    var first = new CaseInputs(AttentionCase.withEveryOption(50).dtype(BF16).forStrategy(strategy));
    var second =
        new CaseInputs(
            new AttentionCase(37)
                .keys(41)
                .heads(3, 3)
                .causal()
                .dropout(0.1f)
                .forStrategy(strategy));
    Ranks.run(
        ranks,
        world -> {
          var attention = SequenceParallelAttention.of(scheme, world);
          try (var lower =
                  RankSetup.of(
                      world, attention, attention.layout(50), first, StridePattern.PADDED);
              var upper =
                  RankSetup.of(
                      world, attention, attention.layout(37), second, StridePattern.TRANSPOSED)) {
            AttentionOutput lowerSaved = lower.forwardOnly();
            AttentionOutput upperSaved = upper.forwardOnly();
            var upperResults = new CaseResults(upperSaved, upper.backwardFrom(upperSaved));
            var lowerResults = new CaseResults(lowerSaved, lower.backwardFrom(lowerSaved));
            try (var lowerPass = lower.forward();
                var upperPass = upper.forward()) {
              finish(upperPass, upper).assertSameBitsAs(upperResults, second.spec);
              finish(lowerPass, lower).assertSameBitsAs(lowerResults, first.spec);
              finish(lowerPass, lower).assertSameBitsAs(lowerResults, "again; " + first.spec);
            }
          }
        });
  }

  @ParameterizedTest
  @EnumSource
  void writesIntoTheCallersTensorsAndKeepsNothing(Strategy strategy) {
    var inputs = new CaseInputs(AttentionCase.withEveryOption(30).dtype(F16).forStrategy(strategy));
    Ranks.run(
        2,
        world -> {
          try (var setup = RankSetup.of(world, strategy, inputs)) {
            CaseTensors mine = setup.mine();
            AttentionOutput output = mine.newOutput(F16, StridePattern.PADDED, setup.arena());
            Gradients gradients = mine.newGradients(F16, StridePattern.TRANSPOSED, setup.arena());
            long live = world.device().memory().liveBytes();
            assertThat(
                    setup
                        .attention()
                        .forwardOnly(
                            mine.q(), mine.k(), mine.v(), setup.layout(), mine.options(), output))
                .isSameAs(output);
            assertThat(
                    setup
                        .attention()
                        .backward(
                            mine.q(),
                            mine.k(),
                            mine.v(),
                            output.out(),
                            output.lse(),
                            mine.dout(),
                            setup.layout(),
                            mine.options(),
                            gradients))
                .isSameAs(gradients);
            assertThat(world.device().memory().liveBytes()).isEqualTo(live);
            new CaseResults(output, gradients).assertSameBitsAs(setup.step(), inputs.spec);
          }
        });
  }

  @Test
  void aClosedPassLeavesItsResultsAndRefusesBackward() {
    try (var world = Communicator.alone(Device.cpu());
        var setup = RankSetup.of(world, Strategy.ULYSSES, new CaseInputs(new AttentionCase(4)))) {
      AttentionPass pass = setup.forward();
      Gradients gradients = pass.backward(setup.mine().dout());
      pass.close();
      pass.close();
      assertThat(List.of(pass.out(), pass.lse(), gradients.dq())).allMatch(Tensor::isOpen);
      assertThatIllegalStateException()
          .isThrownBy(() -> pass.backward(setup.mine().dout()))
          .withMessageContaining("This pass is closed");
    }
  }

  private static CaseResults finish(AttentionPass pass, RankSetup setup) {
    return new CaseResults(
        AttentionOutput.of(pass.out(), pass.lse()), pass.backward(setup.mine().dout()));
  }
}
