package io.github.ulysses4j.attention.cost;

import static io.github.ulysses4j.memory.DType.BF16;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.KeyRanges;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.CaseMasks.KeyMaskKind;
import io.github.ulysses4j.attention.testing.CaseMasks.RangeKind;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.GpuRanks;
import io.github.ulysses4j.attention.testing.RankSetup;
import io.github.ulysses4j.attention.testing.TestSchemes;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Compares {@code prepare} with the memory that real passes use on a GPU. */
@NeedsGpu
class CudaStepMemoryTest {
  private static final int RANKS = 4;

  static List<Scheme> schemes() {
    return TestSchemes.onGpus(RANKS);
  }

  private static AttentionCase causal() {
    return new AttentionCase(48).heads(4, 2).dims(32, 32).causal().dtype(BF16);
  }

  @ParameterizedTest
  @MethodSource("schemes")
  void countsAStep(Scheme scheme) {
    checkStep(scheme, causal());
  }

  /** Ulysses can write dQ over dO in neither of these. */
  @ParameterizedTest
  @MethodSource("schemes")
  void countsAStepThatIsDeterministicOrHasTwoDims(Scheme scheme) {
    checkStep(scheme, causal().deterministic());
    checkStep(scheme, causal().dims(32, 16));
  }

  /** The wide kernels write dQ over dO without summing it in scratch. */
  @Test
  void countsAStepAtWideHeadDims() {
    var spec = new AttentionCase(70).heads(4, 2).dims(264, 264).causal().dtype(BF16);
    checkStep(Scheme.of(Strategy.ULYSSES), spec);
  }

  @ParameterizedTest
  @MethodSource("schemes")
  void countsTheTileListsOfAStep(Scheme scheme) {
    checkStep(scheme, causal().blocks(7, true));
  }

  @ParameterizedTest
  @MethodSource("schemes")
  void countsTheRangesTheHolesAndTheDenseMaskOfAStep(Scheme scheme) {
    var masks = new CaseMasks().keyMask(KeyMaskKind.HOLES).ranges(RangeKind.TWO_LISTED);
    checkStep(scheme, causal().with(masks.mask(DType.BOOL, "qk").trainableBias(BF16, "hk")));
  }

  @Test
  void aWindowGivenAsKeyRangesTakesAboutTheMemoryOfAWindow() {
    int tokens = 1 << 20;
    int[] edges = new int[2 * tokens];
    Arrays.setAll(edges, i -> i % 2 == 0 ? Math.max(0, i / 2 - 1023) : i / 2 + 1);
    var listed =
        KeyRanges.of(Tensor.wrap(MemorySegment.ofArray(edges), DType.I32, 1, tokens, 1, 2));
    var asRanges = AttentionOptions.full().withKeyRanges(listed);
    var asWindow = AttentionOptions.causal().withWindow(1023, 0);
    var shape = AttentionShape.of(BF16, 1, 1, 64);
    var layout = TokenLayout.contiguous(tokens, 1);
    try (var gpus = GpuRanks.open(GpuRanks.Transport.SHARED_GPU, 1)) {
      var attention = SequenceParallelAttention.ulysses(gpus.ranks().getFirst());
      for (AttentionShape each : List.of(shape, shape.withoutBackward())) {
        assertThat((double) attention.stepBytes(each, layout, asRanges))
            .isLessThan(1.1 * attention.stepBytes(each, layout, asWindow));
      }
    }
  }

  @ParameterizedTest
  @MethodSource("schemes")
  void countsAForwardPassWithAndWithoutTileLists(Scheme scheme) {
    checkForward(scheme, causal());
    checkForward(scheme, causal().blocks(7, true));
  }

  @ParameterizedTest
  @MethodSource("schemes")
  void countsThePartialResultsOfFewQueriesOverManyKeys(Scheme scheme) {
    checkForward(scheme, new AttentionCase(8).keys(RANKS * 4096).heads(2, 2).dtype(BF16));
  }

  @Test
  void theSumsOfDqAreNotPaddedForShortRows() {
    Tensor q = MemoryInternals.INTERNALS.placeholder(BF16, 4096, 16, 16, 64);
    var call = AttentionCall.of(q, q, q, AttentionOptions.full());
    try (var gpu = CudaDevice.open(0)) {
      assertThat(LocalAttention.on(gpu).backwardScratchBlocks(call, Gradients.of(q, q, q)))
          .containsExactly(q.elementCount() * Float.BYTES);
    }
  }

  @Test
  void aWindowLimitsTheTileLists() {
    Tensor q = MemoryInternals.INTERNALS.placeholder(BF16, 1, 1 << 20, 32, 128);
    try (var gpu = CudaDevice.open(0);
        var arena = TensorArena.on(gpu)) {
      Tensor mask = arena.allocate(DType.BOOL, 32, 256, 256);
      var options = AttentionOptions.causal().withWindow(4096, 0).withBlockMask(mask, 4096);
      long[] lists =
          LocalAttention.on(gpu).forwardScratchBlocks(AttentionCall.of(q, q, q, options));
      assertThat(LongStream.of(lists).sum()).isBetween(1L << 20, 16L << 20);
    }
  }

  private static void checkStep(Scheme scheme, AttentionCase spec) {
    var inputs = new CaseInputs(spec);
    List<CaseResults> shards = measure(scheme, inputs, spec.shape(), RankSetup::step);
    new ExpectedResults(inputs)
        .check(CaseResults.unshard(spec, scheme.layout(spec.queries, RANKS), shards), scheme);
  }

  private static void checkForward(Scheme scheme, AttentionCase spec) {
    measure(scheme, new CaseInputs(spec), spec.shape().withoutBackward(), RankSetup::forwardOnly);
  }

  private static <T> List<T> measure(
      Scheme scheme, CaseInputs inputs, AttentionShape shape, Function<RankSetup, T> passes) {
    try (var gpus = GpuRanks.open(GpuRanks.Transport.SHARED_GPU, RANKS)) {
      return gpus.call(
          rank -> {
            Communicator world = gpus.ranks().get(rank);
            MemoryPool pool = world.device().memory();
            try (var setup = RankSetup.of(world, scheme, inputs)) {
              long live = pool.liveBytes();
              long counted =
                  setup.attention().prepare(shape, setup.layout(), setup.mine().options());
              long allocations = pool.systemAllocations();
              pool.resetPeak();
              T result = passes.apply(setup);
              assertThat(pool.peakBytes() - live).as("peak; %s", inputs.spec).isEqualTo(counted);
              assertThat(pool.systemAllocations()).as("%s", inputs.spec).isEqualTo(allocations);
              return result;
            }
          });
    }
  }
}
