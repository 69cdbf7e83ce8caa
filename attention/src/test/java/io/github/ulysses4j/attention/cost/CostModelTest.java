package io.github.ulysses4j.attention.cost;

import static io.github.ulysses4j.memory.DType.BF16;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.LayerCost;
import io.github.ulysses4j.attention.PassCost;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SchemeCost;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.collectives.Ranks;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

class CostModelTest {
  private static final Hardware H100 = Hardware.named("h100");
  private static final AttentionOptions CAUSAL = AttentionOptions.causal();
  private static final AttentionShape SHAPE = AttentionShape.of(BF16, 1, 32, 128);
  private static final Scheme ULYSSES = Scheme.of(Strategy.ULYSSES);
  private static final Scheme RING = Scheme.of(Strategy.RING);

  private static LayerCost cost(Hardware hardware, Scheme scheme, long length, int ranks) {
    return CostModel.of(hardware, ranks).layer(scheme, SHAPE, scheme.layout(length, ranks), CAUSAL);
  }

  private static double computeSeconds(PassCost pass) {
    return pass.seconds() - pass.communicationSeconds();
  }

  @Test
  void pricesTheWideKernelsAsSlowerAndWithoutSumsOfDq() {
    List<LayerCost> costs =
        IntStream.of(256, 264)
            .mapToObj(dim -> AttentionShape.of(BF16, 1, 8, dim))
            .map(shape -> CostModel.of(H100, 1).layer(RING, shape, RING.layout(1 << 16, 1), CAUSAL))
            .toList();
    LayerCost narrow = costs.getFirst();
    LayerCost wide = costs.getLast();

    assertThat(wide.forward().seconds() / narrow.forward().seconds()).isBetween(1.5, 2.0);
    assertThat(wide.backward().seconds() / narrow.backward().seconds()).isBetween(3.5, 4.5);
    assertThat(wide.backward().scratchBytes()).isLessThan(narrow.backward().scratchBytes());
  }

  @Test
  void splitsBytesAndMessagesBetweenTheNodeAndTheNetwork() {
    PassCost forward = cost(H100, ULYSSES, 1 << 20, 32).forward();
    double toEach = 4.0 * (1 << 15) * 128 * 2;
    assertThat(forward.nodeBytes()).isEqualTo(7 * toEach);
    assertThat(forward.networkBytes()).isEqualTo(24 * toEach);
    assertThat(forward.nodeMessages()).isEqualTo(2 * 7);
    assertThat(forward.networkMessages()).isEqualTo(2 * 24);

    PassCost mesh = cost(H100, Scheme.of(Strategy.USP).withRingSize(4), 1 << 20, 32).forward();
    assertThat(mesh.nodeBytes()).isEqualTo(7 * 4 * toEach);
    assertThat(mesh.networkMessages()).isEqualTo(3);
  }

  @ParameterizedTest
  @CsvSource({"a100,8,210", "h100,8,320", "b200,8,640", "a100,32,24", "h100,32,48"})
  void anAllToAllHasThePublishedBandwidth(String name, int ranks, double gigabytes) {
    // The published figures are of contiguous buffers, so packing is made free.
    Hardware hardware = Hardware.named(name).with("device.bandwidth", 1e6);
    PassCost forward = cost(hardware, ULYSSES, 1 << 20, ranks).forward();
    assertThat(forward.bytesSent(0) / forward.transferSeconds() / 1e9)
        .isCloseTo(gigabytes, withinPercentage(5));
  }

  @Test
  void aCausalRingIsUnbalancedOnContiguousShardsAndIdleRanksUnbalanceUlysses() {
    assertThat(cost(H100, RING, 1 << 20, 8).imbalance()).isCloseTo(1, withinPercentage(0.1));
    LayerCost contiguous = cost(H100, RING.withContiguousLayout(), 1 << 20, 8);
    assertThat(contiguous.imbalance()).isCloseTo(15 / 8.0, withinPercentage(0.1));
    assertThat(contiguous.seconds() / cost(H100, RING, 1 << 20, 8).seconds()).isBetween(1.8, 1.9);
    assertThat(cost(H100, Scheme.of(Strategy.DISTFLASH), 1 << 20, 8).imbalance())
        .isCloseTo(9 / 8.0, withinPercentage(0.1));
    assertThat(cost(H100, ULYSSES, 1 << 20, 128).imbalance()).isEqualTo(4);
  }

  @Test
  void oneQueryOverManyKeysTakesTheTimeOfReadingThem() {
    var shape = AttentionShape.of(BF16, 1, 4, 128).withKvHeads(1);
    var layout = TokenLayout.contiguous(1, 1).withKeyLength(1 << 24);
    PassCost forward = CostModel.of(H100, 1).layer(ULYSSES, shape, layout, CAUSAL).forward();
    double bytes = 2.0 * (1 << 24) * 128 * 2;
    assertThat(bytes / forward.seconds() / 1e9)
        .isCloseTo(H100.get("device.bandwidth"), withinPercentage(2));
    assertThat(forward.scratchBytes()).isGreaterThanOrEqualTo(132 * 128 * 130 * Float.BYTES);
  }

  /** The published model merges in a pass of its own, which moves three times the bytes. */
  @Test
  void aGpusMergeCostsOneReadOfTheOutputAndNoPartialResult() {
    var model = CostModel.of(H100, 2);
    var layout = TokenLayout.contiguous(1 << 16, 2);
    PassCost fused = model.layer(RING, SHAPE, layout, AttentionOptions.full()).forward();
    PassCost apart =
        model.asPublished().layer(RING, SHAPE, layout, AttentionOptions.full()).forward();
    double lse = (1 << 15) * 32 * Float.BYTES;
    double out = 128 * lse;
    assertThat(apart.scratchBytes() - fused.scratchBytes()).isEqualTo(out + lse);
    assertThat(computeSeconds(apart) - computeSeconds(fused))
        .isCloseTo(
            2 * out / H100.get("device.bandwidth") / 1e9 + H100.get("device.launch") / 1e6,
            withinPercentage(0.01));
  }

  @Test
  void aRingsBackwardCallClearsItsSumsOfDqAndAddsThemToDq() {
    var model = CostModel.of(H100.with("device.launch", 0), 2);
    var layout = TokenLayout.contiguous(1 << 16, 2);
    PassCost summed = model.layer(RING, SHAPE, layout, AttentionOptions.full()).backward();
    PassCost direct =
        model.asPublished().layer(RING, SHAPE, layout, AttentionOptions.full()).backward();
    double dq = (1 << 15) * 32 * 128 * Float.BYTES;
    assertThat(summed.scratchBytes() - direct.scratchBytes()).isBetween(dq, 1.04 * dq);
    // Each of two blocks writes and reads the sums, and reads and writes dq.
    assertThat(computeSeconds(summed) - computeSeconds(direct))
        .isCloseTo(2 * 4 * dq / H100.get("device.bandwidth") / 1e9, withinPercentage(1));
  }

  /** Items that each took a whole GQA group would fill only 64 of the 132 SMs. */
  @Test
  void aDeterministicBackwardCallHasAnItemForEachQueryHeadAndSumsThemInF32() {
    var model = CostModel.of(H100, 1);
    var shape = AttentionShape.of(BF16, 1, 8, 128).withKvHeads(1);
    var layout = TokenLayout.contiguous(1 << 13, 1);
    PassCost atomic = model.layer(RING, shape, layout, CAUSAL).backward();
    PassCost inOrder =
        model.layer(RING, shape, layout, CAUSAL.withDeterministicBackward()).backward();
    assertThat(inOrder.seconds()).isEqualTo(atomic.seconds());
    assertThat(inOrder.scratchBytes()).isEqualTo(atomic.scratchBytes());
  }

  /** The published model passes an f32 dq. The kernel's own sums are larger only by padding. */
  @ParameterizedTest
  @CsvSource({"1, 1", "8, 1", "8, 4"})
  void ulyssesHoldsDqOnlyOnceInF32(int ranks, int headGroups) {
    var model = CostModel.of(H100, ranks);
    Scheme scheme = ULYSSES.withHeadGroups(headGroups);
    var shape = SHAPE.withKvHeads(8);
    TokenLayout layout = scheme.layout(1 << 17, ranks);
    assertThat(model.layer(scheme, shape, layout, CAUSAL).peakBytes())
        .isLessThan(1.01 * model.asPublished().layer(scheme, shape, layout, CAUSAL).peakBytes());
  }

  /** Three heads leave one rank of each group of four idle, which must not add a third exchange. */
  @Test
  void aUspRankWithoutHeadsJoinsTheOthersAllToAlls() {
    Hardware slow =
        H100.with("node.ranks", 4).with("node.bandwidth", 1).with("node.peerBandwidth", 1);
    Scheme usp = Scheme.of(Strategy.USP).withRingSize(2);
    var shape = AttentionShape.of(BF16, 1, 3, 128);
    PassCost forward =
        CostModel.of(slow, 8).layer(usp, shape, usp.layout(1 << 16, 8), CAUSAL).forward();
    // A rank with a head receives Q, K and V from three peers, and sends them its output.
    double bytes = 4 * 3 * (1 << 13) * 128 * 2;
    assertThat(forward.communicationSeconds()).isCloseTo(bytes / 1e9, withinPercentage(5));
  }

  @Test
  void ranksThatShareADeviceGainNothingFromBalance() {
    Hardware shared = H100.with("device.shared", 1);
    double alone = cost(shared, RING, 1 << 20, 1).seconds();
    assertThat(cost(shared, RING.withContiguousLayout(), 1 << 20, 8).seconds())
        .isCloseTo(alone, withinPercentage(3));
  }

  @Test
  void overlapHidesTransfersOnlyBehindLongerCompute() {
    LayerCost hidden = cost(H100, RING, 1 << 20, 8);
    assertThat(hidden.forward().communicationSeconds())
        .isLessThan(0.3 * hidden.forward().transferSeconds());
    PassCost starved = cost(H100.with("node.peerBandwidth", 0.1), RING, 1 << 20, 8).forward();
    assertThat(starved.seconds()).isCloseTo(starved.transferSeconds(), withinPercentage(1));

    LayerCost plain = cost(H100, ULYSSES, 1 << 20, 8);
    assertThat(plain.forward().communicationSeconds())
        .isCloseTo(plain.forward().transferSeconds(), withinPercentage(0.01));
    Hardware freeCopies =
        H100.with("device.bandwidth", 1e6)
            .with("device.launch", 0)
            .with("node.latency", 0)
            .with("message.cost", 0);
    LayerCost piped = cost(freeCopies, ULYSSES.withHeadGroups(4), 1 << 20, 8);
    assertThat(piped.communicationSeconds())
        .isCloseTo(
            cost(freeCopies, ULYSSES, 1 << 20, 8).communicationSeconds() / 4, withinPercentage(5));
  }

  @ParameterizedTest
  @EnumSource(mode = EnumSource.Mode.EXCLUDE, names = "COLAI")
  void samplingAThousandRanksGivesNearlyTheExactBytes(Strategy strategy) {
    Scheme scheme = Scheme.of(strategy).withContiguousLayout();
    int ranks = 1024;
    var masks = List.of(CAUSAL, CAUSAL.withWindow(100_000, 0), AttentionOptions.full());
    boolean masksChangeTraffic =
        Set.of(Strategy.RING, Strategy.USP, Strategy.DISTFLASH).contains(strategy);
    for (var options : masksChangeTraffic ? masks : masks.subList(0, 1)) {
      PassCost pass =
          CostModel.of(H100.with("node.ranks", ranks), ranks)
              .layer(scheme, SHAPE, scheme.layout(1 << 20, ranks), options)
              .backward();
      double most =
          IntStream.of(0, 300, 511, 512, 700, 1022, 1023)
              .mapToLong(pass::bytesSent)
              .max()
              .orElse(0);
      assertThat(pass.nodeBytes()).as("%s", options).isCloseTo(most, withinPercentage(8));
    }
  }

  /**
   * A reduce-scatter allocates a buffer for each peer, but the cost model samples only a few peers.
   */
  @ParameterizedTest
  @EnumSource(Strategy.class)
  void samplingPeersGivesTheMemoryOfTheFullDryRun(Strategy strategy) {
    int ranks = 24;
    var shape = AttentionShape.of(BF16, 2, 12, 64).withKvHeads(3);
    Scheme scheme = Scheme.of(strategy);
    TokenLayout layout = scheme.layout(96 << 10, ranks);
    var model = CostModel.of(H100.with("device.gpu", 0), ranks);
    double predicted =
        Math.max(
            model.layer(scheme, shape, layout, CAUSAL).peakBytes(),
            model.withSavedTensors().layer(scheme, shape, layout, CAUSAL).peakBytes());
    long inputs = 2 * 2 * layout.localLength(0) * 2 * (12 + 3) * 64;
    List<Long> counted =
        Ranks.call(
            ranks,
            world -> SequenceParallelAttention.of(scheme, world).stepBytes(shape, layout, CAUSAL));
    assertThat(predicted)
        .isCloseTo((double) (inputs + Collections.max(counted)), withinPercentage(1));
  }

  @ParameterizedTest
  @EnumSource(Strategy.class)
  void pricesTensorsWhoseSizeOverflowsALong(Strategy strategy) {
    Scheme scheme = Scheme.of(strategy);
    var wide = AttentionShape.of(BF16, 1 << 20, 32, 128);
    LayerCost cost = CostModel.of(H100, 8).layer(scheme, wide, scheme.layout(1L << 48, 8), CAUSAL);
    assertThat(cost.peakBytes()).isGreaterThan(0x1p78).isFinite();
    assertThat(cost.forward().flops()).isBetween(0x1p126, 0x1p127 * 1.01);
    assertThat(cost.seconds()).isPositive().isFinite();
  }

  @ParameterizedTest
  @CsvSource({"77, ULYSSES", "1.5, RING", "0.001, RING"})
  void everyRankGetsTheQuickestSchemeThatFitsOrElseTheSmallest(double gibibytes, Strategy chosen) {
    record Cost(Scheme scheme, double seconds, double communicationSeconds, double peakBytes)
        implements SchemeCost {}
    var model = CostModel.of(H100.with("device.memory", gibibytes), 3);
    var reported = new CopyOnWriteArrayList<SchemeCost>();
    List<Scheme> choices =
        Ranks.call(
            3,
            world ->
                model.choose(
                    world,
                    List.of(RING, ULYSSES),
                    scheme ->
                        scheme.equals(RING)
                            ? new Cost(RING, 2, 0, 0x1p30)
                            : new Cost(ULYSSES, 1, 0, 0x1p31),
                    reported::addAll));
    assertThat(choices).containsOnly(Scheme.of(chosen));
    assertThat(reported)
        .hasSize(2)
        .first()
        .extracting(SchemeCost::scheme)
        .isEqualTo(Scheme.of(chosen));
  }

  @Test
  void aRankWithNoSchemesFailsTheWorldSoThatItsPeersDoNotWait() {
    Ranks.run(
        1,
        world ->
            assertThatIllegalArgumentException()
                .isThrownBy(() -> choose(world, List.of()))
                .withMessageContaining("no schemes"));
    assertThatThrownBy(
            () ->
                Ranks.run(
                    2,
                    world -> {
                      var schemes = world.rank() == 0 ? List.of(RING) : List.<Scheme>of();
                      assertThatThrownBy(() -> choose(world, schemes))
                          .hasMessageContaining("no schemes");
                      world.checkHealthy();
                    }))
        .isInstanceOf(RankFailedException.class)
        .hasRootCauseInstanceOf(IllegalArgumentException.class);
  }

  private static void choose(Communicator world, List<Scheme> schemes) {
    var model = CostModel.of(H100, world.size());
    var _ =
        model.choose(
            world,
            schemes,
            scheme -> model.layer(scheme, SHAPE, scheme.layout(64, world.size()), CAUSAL),
            _ -> {});
  }

  @Test
  void findsTheBusiestOfManyRanksInsideALongDocument() {
    long shard = 1 << 15;
    // Each of 100 ranks holds one document, except that ranks 20 to 29 share one.
    long[] boundaries =
        IntStream.rangeClosed(0, 100)
            .filter(rank -> rank <= 20 || rank >= 30)
            .mapToLong(rank -> rank * shard)
            .toArray();
    Scheme ring = RING.withContiguousLayout();
    LayerCost cost =
        CostModel.of(H100, 100)
            .layer(ring, SHAPE, ring.layout(100 * shard, 100), CAUSAL.withDocuments(boundaries));
    // In blocks of shard x shard pairs, rank 29 has 9.5, and all ranks together 90 / 2 + 50.
    assertThat(cost.imbalance()).isCloseTo(9.5 / 0.95, withinPercentage(10));
  }

  @Test
  void ranksSchemesByTheirTimeOnSlowLinks() {
    AttentionOptions window = CAUSAL.withWindow(1023, 0);
    var slow = CostModel.of(H100.with("node.bandwidth", 1).with("node.peerBandwidth", 1), 8);
    assertThat(slow.ranking(SHAPE, 1 << 18, 1 << 18, window).getFirst().scheme())
        .isEqualTo(RING.withContiguousLayout());
    List<LayerCost> ranking = slow.ranking(SHAPE, 1 << 16, 1 << 16, CAUSAL);
    assertThat(ranking.getFirst().scheme().strategy()).isEqualTo(Strategy.ULYSSES);
    assertThat(ranking).extracting(LayerCost::seconds).isSorted();
    assertThat(ranking).noneMatch(cost -> cost.scheme().strategy() == Strategy.COLAI);
  }

  @Test
  void offersEveryMeshThatLeavesEachRankAHead() {
    assertThat(CostModel.choices(SHAPE, 96, CAUSAL))
        .filteredOn(scheme -> scheme.strategy() == Strategy.USP)
        .extracting(scheme -> 96 / scheme.ringSize(SHAPE, 96))
        .containsExactly(32, 24, 16, 12, 8, 6, 4, 3, 2);
    assertThat(CostModel.choices(SHAPE, 7, CAUSAL))
        .extracting(Scheme::strategy)
        .doesNotContain(Strategy.USP, Strategy.COLAI);
  }

  @Test
  void refusesWhatCannotRun() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> cost(H100, Scheme.of(Strategy.USP).withRingSize(3), 1024, 8))
        .withMessageContainingAll("ring size is 3", "8 ranks");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> CostModel.of(H100.with("network.bandwidth", 0), 9))
        .withMessageContainingAll("9 ranks", "no network");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> CostModel.of(H100, 2).layer(RING, SHAPE, RING.layout(64, 4), CAUSAL))
        .withMessageContainingAll("4 ranks", "has 2");
  }
}
