package io.github.ulysses4j.jmh.cpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.jmh.support.WrongResultException;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class DecodeBenchmarkTest {
  @ParameterizedTest
  @ValueSource(strings = {"BF16", "INT8"})
  void checkPassesAStepAndFindsOneThatNeverRan(String type) {
    DecodeBenchmark.Cache ran = prepared(type);
    var _ = ran.step();

    assertThatCode(ran::checkAndClose).doesNotThrowAnyException();
    assertThatThrownBy(prepared(type)::checkAndClose).isInstanceOf(WrongResultException.class);
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 2, 4})
  void thePlainReadAddsUpTheWholeBuffer(int streams) {
    try (var arena = TensorArena.on(Device.cpu())) {
      assertThat(new ReadBandwidth(arena, 1 << 20).read(streams)).isEqualTo(1 << 18);
    }
  }

  private static DecodeBenchmark.Cache prepared(String type) {
    var cache = new DecodeBenchmark.Cache();
    cache.type = type;
    cache.seq = "1500";
    cache.heads = "4:2";
    cache.dim = 8;
    cache.setUp();
    return cache;
  }
}
