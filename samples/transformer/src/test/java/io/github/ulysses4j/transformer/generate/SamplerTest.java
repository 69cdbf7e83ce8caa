package io.github.ulysses4j.transformer.generate;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.github.ulysses4j.transformer.Refusal;
import org.junit.jupiter.api.Test;

class SamplerTest {
  private static final float[] LOGITS = {ln(0.2), ln(0.5), Float.NEGATIVE_INFINITY, ln(0.3)};

  private static float ln(double probability) {
    return (float) Math.log(probability) + 7;
  }

  private static double[] shares(double temperature, double topP) {
    var sampler = new Sampler(temperature, 0, topP, 0, 1);
    double[] shares = new double[LOGITS.length];
    for (int i = 0; i < 20_000; i++) {
      shares[sampler.choose(LOGITS)] += 1 / 20_000.0;
    }
    return shares;
  }

  @Test
  void drawsByTheTemperedProbabilitiesOfTheNucleus() {
    assertThat(shares(1, 1)).containsExactly(new double[] {0.2, 0.5, 0, 0.3}, within(0.01));
    assertThat(shares(0.5, 1))
        .containsExactly(new double[] {4 / 38.0, 25 / 38.0, 0, 9 / 38.0}, within(0.01));
    assertThat(shares(1, 0.6)).containsExactly(new double[] {0, 5 / 8.0, 0, 3 / 8.0}, within(0.01));
    assertThat(shares(1, 1e-9)).containsExactly(new double[] {0, 1, 0, 0}, within(1e-9));
    assertThat(shares(1e-300, 1)).containsExactly(new double[] {0, 1, 0, 0}, within(1e-9));
  }

  @Test
  void greedyTakesTheFirstOfEqualsAndRefusesNan() {
    assertThat(Sampler.greedy().choose(new float[] {1, 3, 3})).isEqualTo(1);
    assertThatThrownBy(() -> Sampler.greedy().choose(new float[] {1, Float.NaN, 3}))
        .isInstanceOf(Refusal.class)
        .hasMessageContaining("logit NaN");
  }
}
