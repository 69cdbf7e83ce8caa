package io.github.ulysses4j.attention.strategy;

import static io.github.ulysses4j.memory.DType.BF16;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.CaseMasks.PadKind;
import io.github.ulysses4j.attention.testing.CaseMasks.RangeKind;
import io.github.ulysses4j.attention.testing.RankSetup;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.attention.testing.TestSchemes;
import io.github.ulysses4j.collectives.Meter;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.DType;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Compares the bytes that each strategy sends with the formulas of docs/strategies.md. */
class TrafficTest {
  private static final int AGREEMENT = 1;
  private static final int ALL_TO_ALLS = 2;
  private static final int BATCH = 3;
  private static final int LENGTH = 48;
  private static final int DIM = 8;
  private static final int VALUE_DIM = 5;
  private static final int BF16_BYTES = 2;
  private static final int F32_BYTES = 4;

  private record SentBytes(Meter forward, Meter backward) {
    void assertSent(long forwardBytes, long backwardBytes) {
      assertThat(forward.bytesSent()).as("forward").isEqualTo(forwardBytes);
      assertThat(backward.bytesSent()).as("backward").isEqualTo(backwardBytes);
    }

    /** K and V are sent in bf16 in both passes, and their gradients in f32. */
    void assertSentKeys(long elements) {
      assertSent(elements * BF16_BYTES, elements * (BF16_BYTES + F32_BYTES));
    }
  }

  @ParameterizedTest
  @CsvSource({
    "2, F32, 4, 2, 1",
    "4, BF16, 8, 4, 1",
    "8, F16, 8, 8, 1",
    "3, F32, 12, 3, 4",
    "2, BF16, 12, 6, 3"
  })
  void ulyssesSendsTheFormulasBytesInTwoAllToAllsPerHeadGroup(
      int ranks, DType dtype, int heads, int kvHeads, int groups) {
    long bytes = shard(ranks, heads + kvHeads) * (ranks - 1) / ranks * dtype.byteSize();
    var scheme = TestSchemes.of(Strategy.ULYSSES, 0, groups);
    for (SentBytes traffic : measure(scheme, ranks, layer(heads, kvHeads).dtype(dtype).causal())) {
      traffic.assertSent(bytes, bytes);
      assertThat(traffic.forward().calls()).isEqualTo(AGREEMENT + ALL_TO_ALLS * groups);
      assertThat(traffic.backward().calls()).isEqualTo(AGREEMENT + ALL_TO_ALLS * groups);
    }
  }

  @ParameterizedTest
  @CsvSource({
    "RING, 2",
    "RING, 3",
    "RING, 8",
    "ALLGATHER, 3",
    "ALLGATHER, 8",
    "DISTFLASH, 3",
    "DISTFLASH, 4",
    "COLAI, 3"
  })
  void withoutAMaskKeysValuesAndTheirF32GradientsGoToEachOtherRankOnce(
      Strategy strategy, int ranks) {
    for (SentBytes traffic : measure(strategy, ranks, layer(4, 2))) {
      traffic.assertSentKeys(shard(ranks, 2) * (ranks - 1));
    }
  }

  @Test
  void aCausalRingOnAContiguousLayoutSendsNothingBackToEarlierRanks() {
    var inputs = new CaseInputs(layer(4, 2).causal());
    List<SentBytes> traffic = measure(inputs, TokenLayout.contiguous(LENGTH, 4));
    long keys = shard(4, 2);
    // Rank r passes on r + 1 shards; the last rank returns three shards' dK and dV to their owners.
    traffic.get(0).assertSent(keys * BF16_BYTES, keys * BF16_BYTES);
    traffic.get(1).assertSent(2 * keys * BF16_BYTES, keys * (2 * BF16_BYTES + F32_BYTES));
    traffic.get(2).assertSent(3 * keys * BF16_BYTES, keys * (3 * BF16_BYTES + 2 * F32_BYTES));
    traffic.get(3).assertSent(0, 3 * keys * F32_BYTES);
  }

  @Test
  void aCausalZigzagRingNeverSendsTheLastChunk() {
    var inputs = new CaseInputs(layer(4, 2).causal());
    long chunks = (2 * 4 - 1) * 3;
    assertSentInAll(measure(inputs, TokenLayout.zigzag(LENGTH, 4)), chunks * LENGTH / 8);
  }

  @ParameterizedTest
  @CsvSource({"0, 0, 0", "5, 0, 15", "12, 0, 36", "14, 0, 40", "0, 2, 18"})
  void aRingSendsOnlyTheKeysThatAWindowReaches(int left, int right, int tokenHops) {
    var inputs = new CaseInputs(layer(4, 2).window(left, right));
    assertSentInAll(measure(inputs, TokenLayout.contiguous(LENGTH, 4)), tokenHops);
  }

  @Test
  void aRingSendsOnlyTheDocumentsThatSpanRanks() {
    var inputs = new CaseInputs(layer(4, 2).causal().documents(new long[] {0, 12, 21, 30, 36, 48}));
    assertSentInAll(measure(inputs, TokenLayout.contiguous(LENGTH, 4)), 24 - 21);
  }

  /** Each of four ranks holds 12 tokens. The number is that of tokens times their hops. */
  static Stream<Arguments> masksAndTokenHops() {
    return Stream.of(
        // The first 2 tokens make three hops, and the last 3 of three shards one.
        Arguments.of(new CaseMasks().ranges(RangeKind.FIRST_AND_WINDOW, new long[] {2, 3}), 15),
        // The prefix makes three hops, and the starts of two answers one.
        Arguments.of(
            new CaseMasks().ranges(RangeKind.SHARED_PREFIX, new long[] {0, 4, 10, 24, 31, 48}),
            4 * 3 + 2 + 5),
        Arguments.of(new CaseMasks().ranges(RangeKind.CHUNKS, new long[] {12}), 0),
        Arguments.of(new CaseMasks().padding(PadKind.RIGHT, 20, 3, 13), 12),
        Arguments.of(new CaseMasks().padding(PadKind.LEFT, 14, 3, 13), 2));
  }

  @ParameterizedTest
  @MethodSource("masksAndTokenHops")
  void aRingSendsOnlyWhatKeyRangesAndPaddingLeave(CaseMasks masks, int tokenHops) {
    var inputs = new CaseInputs(layer(4, 2).causal().with(masks));
    assertSentInAll(measure(inputs, TokenLayout.contiguous(LENGTH, 4)), tokenHops);
  }

  @ParameterizedTest
  @CsvSource({"4, 2", "6, 3", "6, 2", "8, 2", "8, 8", "4, 1"})
  void uspSendsTheSumOfUlyssesAndTheRing(int ranks, int ring) {
    int group = ranks / ring;
    long ulysses = shard(ranks, 24 + 12) * (group - 1) / group * BF16_BYTES;
    long keys = shard(ranks, 12) * (ring - 1);
    for (SentBytes traffic : measure(TestSchemes.of(Strategy.USP, ring, 0), ranks, layer(24, 12))) {
      traffic.assertSent(ulysses + keys * BF16_BYTES, ulysses + keys * (BF16_BYTES + F32_BYTES));
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3, 4, 6})
  void causalDistflashSendsKeysToNearRanksAndQueriesToFarOnes(int ranks) {
    long keys = shard(ranks, 2);
    long q = (long) BATCH * (LENGTH / ranks) * 4 * DIM;
    long out = (long) BATCH * (LENGTH / ranks) * 4 * VALUE_DIM;
    List<SentBytes> traffic = measure(Strategy.DISTFLASH, ranks, layer(4, 2).causal());
    int near = ranks / 2;
    for (int rank = 0; rank < ranks; rank++) {
      int servesKeys = Math.min(near, ranks - 1 - rank);
      int fetchesKeys = Math.min(near, rank);
      int helps = ranks - 1 - rank - servesKeys;
      int isHelped = rank - fetchesKeys;
      traffic
          .get(rank)
          .assertSent(
              (servesKeys * keys + isHelped * q) * BF16_BYTES + helps * out * F32_BYTES,
              (servesKeys * keys + isHelped * (q + out)) * BF16_BYTES
                  + (fetchesKeys * keys + helps * q) * F32_BYTES);
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {2, 3, 4, 8})
  void megatronSendsUlyssesBytesTimesTheNumberOfRanks(int ranks) {
    long ulysses = measure(Strategy.ULYSSES, ranks, layer(24, 24)).getFirst().forward().bytesSent();
    assertThat(ulysses * ranks).isEqualTo(shard(ranks, 24 + 24) * (ranks - 1) * BF16_BYTES);
    for (SentBytes traffic : measure(Strategy.MEGATRON, ranks, layer(24, 24))) {
      traffic.assertSent(ranks * ulysses, ranks * ulysses);
    }
  }

  private static AttentionCase layer(int heads, int kvHeads) {
    return new AttentionCase(LENGTH)
        .batch(BATCH)
        .heads(heads, kvHeads)
        .dims(DIM, VALUE_DIM)
        .dtype(BF16);
  }

  /** Returns the elements in one rank's shard of K and V, or of Q and the output. */
  private static long shard(int ranks, int heads) {
    return (long) BATCH * (LENGTH / ranks) * heads * (DIM + VALUE_DIM);
  }

  private static void assertSentInAll(List<SentBytes> ranks, long tokenHops) {
    long elements = tokenHops * shard(LENGTH, 2);
    assertThat(ranks.stream().mapToLong(each -> each.forward().bytesSent()).sum())
        .isEqualTo(elements * BF16_BYTES);
    assertThat(ranks.stream().mapToLong(each -> each.backward().bytesSent()).sum())
        .isEqualTo(elements * (BF16_BYTES + F32_BYTES));
  }

  private static List<SentBytes> measure(Strategy strategy, int ranks, AttentionCase spec) {
    return measure(Scheme.of(strategy), ranks, spec);
  }

  private static List<SentBytes> measure(Scheme scheme, int ranks, AttentionCase spec) {
    return measure(scheme, new CaseInputs(spec), scheme.layout(LENGTH, ranks));
  }

  private static List<SentBytes> measure(CaseInputs inputs, TokenLayout layout) {
    return measure(Scheme.of(Strategy.RING), inputs, layout);
  }

  private static List<SentBytes> measure(Scheme scheme, CaseInputs inputs, TokenLayout layout) {
    return Ranks.call(
        layout.ranks(),
        world -> {
          Meter start = world.meter();
          var attention = SequenceParallelAttention.of(scheme, world);
          try (var setup =
                  RankSetup.of(world, attention, layout, inputs, StridePattern.CONTIGUOUS);
              var pass = setup.forward()) {
            Meter between = world.meter();
            pass.backward(setup.mine().dout());
            return new SentBytes(between.since(start), world.meter().since(between));
          }
        });
  }
}
