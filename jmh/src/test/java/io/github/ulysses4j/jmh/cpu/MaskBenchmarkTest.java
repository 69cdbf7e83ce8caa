package io.github.ulysses4j.jmh.cpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.jmh.support.Float64Check;
import io.github.ulysses4j.jmh.support.MaskVariant;
import io.github.ulysses4j.jmh.support.MaskWorkload;
import io.github.ulysses4j.jmh.support.ScoreTerms;
import io.github.ulysses4j.jmh.support.WrongResultException;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class MaskBenchmarkTest {
  private final MaskBenchmark benchmark = new MaskBenchmark();
  private final MaskBenchmark.GflopTimes times = new MaskBenchmark.GflopTimes();

  @ParameterizedTest
  @EnumSource
  void everyMaskMatchesFloat64AndIsTimed(MaskVariant mask) {
    MaskBenchmark.Masked state = masked(mask);
    benchmark.besideCausal(state, times);
    state.call.check();
    state.close();
    assertAllTimed();
  }

  @Test
  void aPaddedBatchAndTheLoopOverItsRowsMatchFloat64AndAreTimed() {
    var state = small(new MaskBenchmark.Padded());
    state.setUp();
    benchmark.besideLoop(state, times);
    state.close();
    assertAllTimed();
  }

  @Test
  void checkFindsAWrongBiasGradient() {
    MaskBenchmark.Masked state = masked(MaskVariant.TRAINABLE_BIAS);
    state.call.tensors.gradients().dbias().orElseThrow().fill(0);
    assertThatThrownBy(state.call::check).hasMessageStartingWith("dbias of head 0");
    state.close();
  }

  @Test
  void checkFindsAMaskThatWasIgnored() {
    MaskBenchmark.Masked state = masked(MaskVariant.CHUNKS);
    ScoreTerms chunks = new MaskWorkload(state.mask, 99, state.heads).terms(0);
    assertThatThrownBy(() -> Float64Check.check(chunks, state.causal.tensors, true))
        .isInstanceOf(WrongResultException.class);
    state.close();
  }

  private void assertAllTimed() {
    assertThat(List.of(times.forward, times.backward, times.besideForward, times.besideBackward))
        .allMatch(time -> time > 0 && Double.isFinite(time));
  }

  private static MaskBenchmark.Masked masked(MaskVariant mask) {
    var state = small(new MaskBenchmark.Masked());
    state.mask = mask;
    state.setUp();
    return state;
  }

  private static <T extends MaskBenchmark.MaskSizes> T small(T state) {
    state.seq = "99";
    state.heads = 2;
    state.dim = 8;
    return state;
  }
}
