package io.github.ulysses4j.gpucheck;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;
import static org.junit.jupiter.params.provider.EnumSource.Mode.EXCLUDE;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.KvPages;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.gpucheck.step.JUnitSuite;
import io.github.ulysses4j.gpucheck.workload.ExpectedKernels;
import io.github.ulysses4j.gpucheck.workload.Feature;
import io.github.ulysses4j.gpucheck.workload.MaskKind;
import io.github.ulysses4j.gpucheck.workload.ProblemSpec;
import io.github.ulysses4j.gpucheck.workload.ProblemTensors;
import io.github.ulysses4j.gpucheck.workload.ResultCheck;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Event;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.LongStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.MethodOrderer.OrderAnnotation;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * Looks for races and for drift in very long sums, which show only when every SM of a GPU is busy.
 * On the emulator and under compute-sanitizer the same steps run on small problems.
 *
 * <p>A trap in a kernel fails every later test, so the calls that most users make come first.
 */
@NeedsGpu
@TestMethodOrder(OrderAnnotation.class)
class StressTest {
  private static final int MILLION = 1 << 20;

  /**
   * A quarter of bf16's rounding error. A single sum of 8 million truncated terms would drift by
   * about 1.3%.
   */
  private static final double MAX_DRIFT = 0x1p-10;

  /** In a short sum, the rounding of single weights to bf16 does not average out. */
  private static final double MAX_DRIFT_OF_SHORT_SUMS = 0x1p-8;

  /** The change that reordered atomic adds may cause, relative to a gradient's largest element. */
  private static final float REORDERING = 1e-6f;

  private CudaDevice gpu;
  private TensorArena arena;
  private boolean small;

  @BeforeEach
  void open() {
    gpu = CudaDevice.open(0);
    arena = TensorArena.on(gpu);
    small = Boolean.getBoolean(JUnitSuite.SMALL) || gpu.gpu().name().contains("emulator");
  }

  @AfterEach
  void close() {
    arena.close();
    gpu.close();
  }

  /** Dims are those of K and V. The last column has the tokens of the small problem. */
  @Order(1)
  @ParameterizedTest(name = "dims {0}/{1}, heads {2}:{3}, feature {4}")
  @CsvSource({
    "128, 128, 32,  8, NONE,     8192,  70",
    "128, 128,  4,  1, NONE,    32768, 560",
    "128, 128, 16, 16, NONE,     8192,  70",
    "128, 128,  8,  2, BLOCKS,   8192,  70",
    "128, 128,  8,  2, DROPOUT,  8192,  70",
    " 64,  64, 32,  8, NONE,     8192,  70",
    " 96,  96,  8,  2, NONE,     8192,  70",
    "192, 128,  8,  2, NONE,     8192,  70",
    "256, 256,  8,  2, NONE,     8192,  70",
    "320, 320,  4,  2, NONE,     4096,  40",
    "576, 512,  8,  1, LATENT,   4096,  40"
  })
  void repeatsOnDocumentsAgreeButForTheOrderOfSums(
      int dim, int valueDim, int heads, int kvHeads, Feature feature, int tokens, int few) {
    ProblemSpec problem = sized(tokens, few, heads, kvHeads, dim).withValueDim(valueDim);
    new Passes(problem.withMask(MaskKind.DOCUMENTS).withFeature(feature), 0, false).checkRepeats();
  }

  @Order(2)
  @ParameterizedTest(name = "mask {0}")
  @EnumSource(
      mode = EXCLUDE,
      names = {"FULL", "CAUSAL", "DOCUMENTS", "WINDOW"})
  void repeatsOnAMaskedBatchAgreeButForTheOrderOfSums(MaskKind mask) {
    // Under compute-sanitizer a row has several tiles, so that some are skipped.
    int few = Boolean.getBoolean(JUnitSuite.SMALL) ? 150 : 40;
    ProblemSpec problem = mask.hasBias() ? sized(2048, few, 4, 2, 64) : sized(4096, few, 8, 2, 128);
    new Passes(problem.withBatch(small ? 2 : 4).withMask(mask), 0, false).checkRepeats();
  }

  /**
   * On Hopper the blocks wait for each other, through flags in global memory. Without documents
   * those chains of waits are long, and at 16K tokens blocks also retire during the launch.
   */
  @Order(3)
  @ParameterizedTest(name = "dim {0}, heads {1}:{2}, mask {3}, feature {4}")
  @CsvSource({
    "128, 32, 8, DOCUMENTS, NONE,    8192,  70",
    "128,  8, 2, DOCUMENTS, BLOCKS, 16384,  70",
    "128,  8, 2, CAUSAL,    BLOCKS,  8192, 150",
    "128,  8, 2, CAUSAL,    NONE,   16384, 270",
    "128,  4, 1, FULL,      NONE,    8192, 150",
    " 64,  8, 8, WINDOW,    NONE,    8192, 150",
    "256,  8, 2, CAUSAL,    NONE,    4096,  70",
    " 64,  8, 2, KEY_MASK,  NONE,    4096,  70",
    " 64,  8, 2, SHARED_PREFIX, NONE, 8192, 150",
    " 64,  8, 2, DENSE,     NONE,    4096,  70"
  })
  void deterministicRepeatsHaveTheSameBits(
      int dim, int heads, int kvHeads, MaskKind mask, Feature feature, int tokens, int few) {
    ProblemSpec problem = sized(tokens, few, heads, kvHeads, dim);
    new Passes(problem.withMask(mask).withFeature(feature), 0, true).checkRepeats();
  }

  /** The tiling is not the default, so it runs last. */
  @Order(5)
  @ParameterizedTest(name = "dim {0}, mask {1}")
  @CsvSource({"128, DOCUMENTS, 8192, 70", "128, CAUSAL, 16384, 270", "256, FULL, 4096, 150"})
  void repeatsWithMulticastHaveTheSameBits(int dim, MaskKind mask, int tokens, int few) {
    assumeTrue(runsOnHopper(), "Only the Hopper kernels multicast.");
    String before = System.getProperty(ExpectedKernels.TILING, "0");
    System.setProperty(ExpectedKernels.TILING, "1");
    try {
      new Passes(sized(tokens, few, 8, 2, dim).withMask(mask), 0, true).checkRepeats();
    } finally {
      System.setProperty(ExpectedKernels.TILING, before);
    }
  }

  /** So many queries take one call for each page, which merges into the result in its epilogue. */
  @Order(1)
  @Test
  void repeatsThatMergeInTheEpilogueHaveTheSameBits() {
    ProblemSpec problem =
        small
            ? ProblemSpec.of(0, 1, 1, 128).withLengths(130, 4200)
            : ProblemSpec.of(0, 16, 4, 128).withLengths(4000, 32 << 10);
    checkRepeatsOverPages(problem.withMask(MaskKind.CAUSAL), 4096, F32);
  }

  @Order(1)
  @ParameterizedTest(name = "{0} queries, heads {1}:{2}")
  @CsvSource({"1, 4, 1, 131072", "1, 32, 8, 32768", "16, 32, 8, 32768", "128, 4, 1, 131072"})
  void repeatsThatDecodeSplitKeysHaveTheSameBits(int queries, int heads, int kvHeads, int keys) {
    ProblemSpec problem = sized(keys, 600, heads, kvHeads, 128);
    problem = problem.withLengths(small ? Math.min(queries, 20) : queries, problem.keys());
    checkRepeatsOverPages(problem.withMask(MaskKind.CAUSAL), 500, BF16);
  }

  @Order(2)
  @ParameterizedTest(name = "dims {0}/{1}, heads {2}:{3}, feature {4}")
  @CsvSource({"128, 128, 32, 8, NONE", "576, 512, 16, 1, LATENT"})
  void repeatsThatDecodeALeftPaddedBatchHaveTheSameBits(
      int dim, int valueDim, int heads, int kvHeads, Feature feature) {
    ProblemSpec problem = sized(8192, 300, heads, kvHeads, dim).withBatch(small ? 2 : 4);
    problem = problem.withLengths(1, problem.keys()).withValueDim(valueDim).withFeature(feature);
    checkRepeatsOverPages(problem.withMask(MaskKind.LEFT_PADDED), problem.keys() / 3, BF16);
  }

  @Order(2)
  @Test
  void gradientsOfAMillionTokensInAGroupOfEightDoNotDrift() {
    // With 390 tokens a thread block still has more tiles than buffers, and some tiles need no
    // mask.
    int tokens = Boolean.getBoolean(JUnitSuite.SMALL) ? 390 : small ? 60 : MILLION;
    var passes =
        new Passes(ProblemSpec.of(tokens, 8, 1, 128).withMask(MaskKind.CAUSAL), 0.5f, false);
    passes.run();
    passes.check(small ? MAX_DRIFT_OF_SHORT_SUMS : MAX_DRIFT);
  }

  /** The sums run over queries, so fewer keys lose nothing. */
  @Order(4)
  @Test
  void deterministicGradientsOfAMillionQueriesDoNotDrift() {
    ProblemSpec problem =
        ProblemSpec.of(0, 8, 1, 128).withLengths(small ? 30 : MILLION, small ? 20 : 16 << 10);
    var passes = new Passes(problem, 0.5f, true);
    passes.run();
    passes.check(small ? MAX_DRIFT_OF_SHORT_SUMS : MAX_DRIFT);
  }

  private ProblemSpec sized(int tokens, int few, int heads, int kvHeads, int dim) {
    return small
        ? ProblemSpec.of(few, 2, heads == kvHeads ? 2 : 1, dim)
        : ProblemSpec.of(tokens, heads, kvHeads, dim);
  }

  private boolean runsOnHopper() {
    return gpu.gpu().computeCapability() == 90 && !ExpectedKernels.isAmpere();
  }

  private void checkRepeatsOverPages(ProblemSpec problem, int pageTokens, DType result) {
    var work = new ProblemTensors(problem, 0, arena);
    AttentionOutput output = work.newOutput(result);
    KvPages pages =
        KvPages.of(pagesOf(work.k(), pageTokens), pagesOf(work.v(), pageTokens), problem.keys());
    AttentionOptions options = work.newOptions();
    Runnable call = () -> pages.attend(work.q(), options, output);
    call.run();
    var _ = new ResultCheck(work, output).forward();
    repeatBesideCopies(call, work.k(), differencesOf(output));
  }

  private static List<Tensor> pagesOf(Tensor rows, int pageTokens) {
    return LongStream.iterate(0, first -> first < rows.size(1), first -> first + pageTokens)
        .mapToObj(first -> rows.slice(1, first, Math.min(pageTokens, rows.size(1) - first)))
        .toList();
  }

  private List<Difference> differencesOf(AttentionOutput output) {
    return List.of(new Difference("out", output.out(), 0), new Difference("lse", output.lse(), 0));
  }

  /** Repeats a call while a second stream copies a tensor, and compares each repeat's results. */
  private void repeatBesideCopies(Runnable call, Tensor original, List<Difference> results) {
    int repeats = small ? 1 : 300;
    Tensor copy = arena.allocate(BF16, original.shape());
    CudaDevice second = gpu.communication();
    for (int repeat = 0; repeat < repeats; repeat++) {
      results.forEach(each -> each.result.fill(Double.NaN));
      copy.fill(Double.NaN);
      order(gpu, second);
      // The number of copies varies, so that the copies end at different moments of the call.
      for (int i = 0; i <= repeat % 40; i++) {
        copy.on(second).copyFrom(original.on(second));
      }
      call.run();
      order(second, gpu);
      results.forEach(Difference::add);
    }
    results.forEach(each -> each.check(repeats));
    assertThat(Arrays.mismatch(copy.toFloatArray(), original.toFloatArray()))
        .as("the copy")
        .isEqualTo(-1);
  }

  private static void order(CudaDevice earlier, CudaDevice later) {
    try (Event done = earlier.record()) {
      later.waitFor(done);
    }
  }

  /** Both passes on one problem. The gradients are f32, so that no rounding hides an error. */
  private final class Passes {
    private final ProblemSpec problem;
    private final ProblemTensors work;
    private final AttentionOutput output;
    private final Gradients gradients;
    private final LocalAttention kernel = LocalAttention.on(gpu);
    private final AttentionCall call;
    private final Tensor delta;

    Passes(ProblemSpec problem, float mean, boolean deterministic) {
      this.problem = problem;
      work = new ProblemTensors(problem, mean, arena);
      output = work.newOutput(BF16);
      gradients = work.newGradients(F32);
      delta = work.newStatistic();
      AttentionOptions options = work.newOptions();
      call =
          AttentionCall.of(
              work.q(),
              work.k(),
              work.v(),
              deterministic ? options.withDeterministicBackward() : options);
    }

    void run() {
      kernel.forward(call, output);
      output.writeDelta(work.dout(), delta);
      kernel.backward(call, work.dout(), output.lse(), delta, gradients, false);
    }

    void check(double drift) {
      var check = new ResultCheck(work, output);
      var _ = check.forward();
      var _ = check.backward(gradients, drift);
      // Above dim 256, Hopper's kernels have only the forward pass.
      boolean mixed = runsOnHopper() && problem.dim() > 256;
      assertThat(kernel.name())
          .isEqualTo(mixed ? "cuda-sm90+sm80" : ExpectedKernels.nameOf(runsOnHopper()));
    }

    void checkRepeats() {
      run();
      check(MAX_DRIFT_OF_SHORT_SUMS);
      float allowed = call.options().hasDeterministicBackward() ? 0 : REORDERING;
      // The lse of padding is −∞, which cannot be subtracted. A wrong lse shows in the gradients.
      var results =
          new ArrayList<>(
              problem.mask().kind().hasPadding()
                  ? List.of(new Difference("out", output.out(), 0))
                  : differencesOf(output));
      results.add(new Difference("dq", gradients.dq(), allowed));
      results.add(new Difference("dk", gradients.dk(), allowed));
      results.add(new Difference("dv", gradients.dv(), allowed));
      gradients.dbias().ifPresent(dbias -> results.add(new Difference("dbias", dbias, allowed)));
      repeatBesideCopies(this::run, work.q(), results);
    }
  }

  /**
   * Sums on the GPU how each element of each repeat differs from the first result. Downloading each
   * repeat would leave the GPU idle most of the time.
   */
  private final class Difference {
    final Tensor result;
    private final String name;
    private final Tensor minusFirst;
    private final Tensor sum;
    private final float allowed;

    /** Each repeat may differ by {@code shareOfLargest} of the largest element. */
    Difference(String name, Tensor result, float shareOfLargest) {
      this.name = name;
      this.result = result;
      float[] values = result.toFloatArray();
      allowed = shareOfLargest * largestOf(values);
      for (int i = 0; i < values.length; i++) {
        values[i] = -values[i];
      }
      minusFirst = arena.copyOf(Tensor.wrap(values, result.shape()));
      sum = arena.allocate(F32, result.shape()).fill(0);
    }

    void add() {
      sum.add(result).add(minusFirst);
    }

    void check(int repeats) {
      assertThat(largestOf(sum.toFloatArray()))
          .as("the most that the repeats of %s differ from the first", name)
          .isFinite()
          .isLessThanOrEqualTo(repeats * allowed);
    }

    /** Returns the largest magnitude, or NaN if any value is NaN. */
    private static float largestOf(float[] values) {
      float largest = 0;
      for (float value : values) {
        largest = Math.max(largest, Math.abs(value));
      }
      return largest;
    }
  }
}
