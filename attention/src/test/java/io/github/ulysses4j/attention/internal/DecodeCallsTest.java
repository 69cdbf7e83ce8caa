package io.github.ulysses4j.attention.internal;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.internal.MemoryInternals.INTERNALS;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.Tensor;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class DecodeCallsTest {
  private static final DecodeCalls H100 = new DecodeCalls(132);

  @ParameterizedTest
  @CsvSource({"33, 66, true", "33, 67, false", "32, 1000, true"})
  void aCallWithManyHeadsIsDecodedOnlyIfItHasVeryFewQueries(
      int queries, int heads, boolean decoded) {
    assertThat(H100.includes(call(queries, heads, 1))).isEqualTo(decoded);
  }

  @Test
  void aCallWithUnequalPartsOfGroupsIsNotDecoded() {
    assertThat(H100.includes(call(1, 4, 2).withHeads(2, 8, 4))).isTrue();
    assertThat(H100.includes(call(1, 4, 2).withHeads(1, 8, 2))).isFalse();
  }

  private static AttentionCall call(int queries, int heads, int kvHeads) {
    Tensor q = INTERNALS.placeholder(BF16, 1, queries, heads, 64);
    Tensor k = INTERNALS.placeholder(BF16, 1, 2048, kvHeads, 64);
    return AttentionCall.of(q, k, k, AttentionOptions.full());
  }
}
