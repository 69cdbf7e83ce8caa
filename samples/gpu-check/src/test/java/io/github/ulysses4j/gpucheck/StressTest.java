package io.github.ulysses4j.gpucheck;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.gpucheck.step.JUnitSuite;
import io.github.ulysses4j.gpucheck.workload.ExpectedKernels;
import io.github.ulysses4j.gpucheck.workload.ProblemSpec;
import io.github.ulysses4j.gpucheck.workload.ProblemTensors;
import io.github.ulysses4j.gpucheck.workload.ResultCheck;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Event;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * Looks for races and for drift in very long sums, which show only when every SM of a GPU is busy.
 * On the emulator and under compute-sanitizer the same steps run on small problems.
 */
@NeedsGpu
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

  @ParameterizedTest(name = "dim {0}, heads {1}:{2}, deterministic {3}")
  @CsvSource({
    "128,32,8,false",
    "128,4,1,false",
    "128,16,16,false",
    "64,32,8,false",
    "256,8,2,false",
    "128,8,2,true"
  })
  void everyRepeatAgreesWhileACopyRunsBesideIt(
      int dim, int heads, int kvHeads, boolean deterministic) {
    ProblemSpec problem =
        small
            ? ProblemSpec.of(heads == 4 ? 560 : 70, 2, heads == kvHeads ? 2 : 1, dim)
            : ProblemSpec.of(heads == 4 ? 32 << 10 : 8 << 10, heads, kvHeads, dim);
    problem = problem.withDocuments();
    int repeats = small ? 1 : 300;
    var passes = new Passes(problem, 0, deterministic);
    passes.run();
    passes.check(MAX_DRIFT_OF_SHORT_SUMS);
    var out = new Difference(passes.output.out());
    var lse = new Difference(passes.output.lse());
    Gradients all = passes.gradients;
    var gradients =
        List.of(new Difference(all.dq()), new Difference(all.dk()), new Difference(all.dv()));

    Tensor original = passes.work.q();
    Tensor copy = arena.allocate(BF16, original.shape());
    CudaDevice second = gpu.communication();
    for (int repeat = 0; repeat < repeats; repeat++) {
      List.of(passes.output.out(), passes.output.lse(), all.dq(), all.dk(), all.dv(), copy)
          .forEach(result -> result.fill(Double.NaN));
      order(gpu, second);
      // The number of copies varies, so that the copies end at different moments of the passes.
      for (int i = 0; i <= repeat % 40; i++) {
        copy.on(second).copyFrom(original.on(second));
      }
      passes.run();
      order(second, gpu);
      out.add();
      lse.add();
      gradients.forEach(Difference::add);
    }

    out.assertAtMost(0, "out");
    lse.assertAtMost(0, "lse");
    for (int i = 0; i < gradients.size(); i++) {
      gradients
          .get(i)
          .assertAtMost(deterministic ? 0 : repeats * REORDERING, "d" + "qkv".charAt(i));
    }
    assertThat(Arrays.mismatch(copy.toFloatArray(), original.toFloatArray()))
        .as("the copy")
        .isEqualTo(-1);
    passes.assertFamily(dim <= 128 && !deterministic);
  }

  @Test
  void gradientsOfAMillionTokensInAGroupOfEightDoNotDrift() {
    // With 390 tokens a thread block still has more tiles than buffers, and some tiles need no
    // mask.
    int tokens = Boolean.getBoolean(JUnitSuite.SMALL) ? 390 : small ? 60 : MILLION;
    var passes = new Passes(ProblemSpec.of(tokens, 8, 1, 128).withCausalMask(), 0.5f, false);
    passes.run();
    passes.check(small ? MAX_DRIFT_OF_SHORT_SUMS : MAX_DRIFT);
    passes.assertFamily(true);
  }

  /** The deterministic kernels are slow. The sums run over queries, so fewer keys lose nothing. */
  @Test
  void deterministicGradientsOfAMillionQueriesDoNotDrift() {
    ProblemSpec problem =
        ProblemSpec.of(0, 8, 1, 128).withLengths(small ? 30 : MILLION, small ? 20 : 16 << 10);
    var passes = new Passes(problem, 0.5f, true);
    passes.run();
    passes.check(small ? MAX_DRIFT_OF_SHORT_SUMS : MAX_DRIFT);
  }

  private static void order(CudaDevice earlier, CudaDevice later) {
    try (Event done = earlier.record()) {
      later.waitFor(done);
    }
  }

  /** Both passes on one problem. The gradients are f32, so that no rounding hides an error. */
  private final class Passes {
    final ProblemTensors work;
    final AttentionOutput output;
    final Gradients gradients;
    private final LocalAttention kernel = LocalAttention.on(gpu);
    private final AttentionCall call;
    private final Tensor delta;

    Passes(ProblemSpec problem, float mean, boolean deterministic) {
      work = new ProblemTensors(problem, mean, arena);
      output = work.newOutput(BF16);
      gradients = work.newGradients(F32);
      delta = work.newStatistic();
      AttentionOptions options = problem.options();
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
    }

    void assertFamily(boolean hopperHasBothPasses) {
      boolean hopper = gpu.gpu().computeCapability() == 90 && !ExpectedKernels.isAmpere();
      assertThat(kernel.name())
          .isEqualTo(
              ExpectedKernels.nameOf(hopper) + (hopper && !hopperHasBothPasses ? "+sm80" : ""));
    }
  }

  /**
   * Sums on the GPU how each element of each repeat differs from the first result. Downloading each
   * repeat would leave the GPU idle most of the time.
   */
  private final class Difference {
    private final Tensor result;
    private final Tensor minusFirst;
    private final Tensor sum;
    private final float largest;

    Difference(Tensor result) {
      this.result = result;
      float[] values = result.toFloatArray();
      largest = largestOf(values);
      for (int i = 0; i < values.length; i++) {
        values[i] = -values[i];
      }
      minusFirst = arena.copyOf(Tensor.wrap(values, result.shape()));
      sum = arena.allocate(F32, result.shape()).fill(0);
    }

    void add() {
      sum.add(result).add(minusFirst);
    }

    void assertAtMost(float shareOfLargest, String name) {
      assertThat(largestOf(sum.toFloatArray()))
          .as("the most that the repeats of %s differ from the first", name)
          .isFinite()
          .isLessThanOrEqualTo(shareOfLargest * largest);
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
