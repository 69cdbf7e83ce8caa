package io.github.ulysses4j.attention.cuda;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.InstanceOfAssertFactories.STRING;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.cuda.KernelSettings.Kernels;
import io.github.ulysses4j.attention.internal.HopperDims;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;
import java.util.logging.Logger;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@NeedsGpu
class KernelSelfTestTest {
  private static final KernelSettings AUTO = new KernelSettings(Kernels.AUTO, 0, 0, 0, 0, 0);
  private static final KernelFamily HOPPER = hopper(0);

  @ParameterizedTest
  @ValueSource(strings = {"out", "dq", "dk"})
  void refusesAKernelThatGetsOneResultWrong(String wrong) {
    try (var device = CudaDevice.open(0)) {
      var family = new AmpereFamily(DType.BF16, false, 64);
      assertThatIllegalStateException()
          .isThrownBy(
              () ->
                  new KernelSelfTest(family)
                      .passes(device, AUTO, gpu -> new Faulty(kernel(gpu, family, 0), wrong)))
          .withMessageContainingAll("plain_bf16_64", " of " + wrong, "Use the CPU");
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"out", "dk"})
  @Tag("hopper")
  @NeedsGpu(hopper = true)
  void warnsOnceAndFallsBackFromAWrongHopperKernel(String wrong) {
    try (var device = CudaDevice.open(0)) {
      var selfTest = new KernelSelfTest(HOPPER);
      Function<CudaDevice, LocalAttention> faulty =
          gpu -> new Faulty(kernel(gpu, HOPPER, 0), wrong);
      LocalAttention kernel =
          new CudaKernel(
              device, AUTO, f -> !f.equals(HOPPER) || selfTest.passes(device, AUTO, faulty));

      Runnable fallsBack = () -> assertThat(forwardOn(device, kernel)).isEqualTo("cuda-sm80");
      assertThat(warningsOf(fallsBack))
          .singleElement(STRING)
          .contains("hopper_bf16_64", " of " + wrong, "Slower kernels run instead");
      assertThat(warningsOf(fallsBack)).isEmpty();
      assertThatIllegalStateException()
          .isThrownBy(
              () ->
                  selfTest.passes(
                      device, new KernelSettings(Kernels.HOPPER, 0, 0, 0, 0, 0), faulty))
          .withMessageContainingAll("hopper_bf16_64", "ulysses4j.cuda.kernels to ampere");
    }
  }

  @Test
  @Tag("hopper")
  @NeedsGpu(hopper = true, emulator = true)
  void aWaitThatTimesOutTrapsWithoutRuiningTheCallersContext() {
    try (var device = CudaDevice.open(0)) {
      var selfTest = new KernelSelfTest(HOPPER);
      List<String> warnings =
          warningsOf(
              () ->
                  assertThat(selfTest.passes(device, AUTO, gpu -> kernel(gpu, HOPPER, 1)))
                      .isFalse());

      assertThat(Emulator.takeReports()).singleElement(STRING).contains("trap", "forward_hopper");
      assertThat(warnings).singleElement(STRING).contains("CUDA_ERROR_LAUNCH_FAILED");
      assertThat(forwardOn(device, LocalAttention.on(device))).isEqualTo("cuda-sm90");
    }
  }

  @Test
  @Tag("hopper")
  @NeedsGpu(hopper = true)
  void ignoresTheUsersWaitLimit() {
    var impatient = new KernelSettings(Kernels.AUTO, 2, 1, 0, 0, 0);
    assertThat(AUTO.forSelfTest(HOPPER).waitLimit()).isPositive();
    try (var device = CudaDevice.open(0)) {
      assertThat(KernelSelfTest.passes(device, hopper(2), impatient)).isTrue();
    }
  }

  private static HopperFamily hopper(int tiling) {
    return new HopperFamily(DType.BF16, HopperFamily.Kind.PLAIN, HopperDims.of(64, 64), tiling);
  }

  private static LocalAttention kernel(CudaDevice gpu, KernelFamily family, int waitLimit) {
    return new CudaKernel(
        gpu,
        new KernelSettings(AUTO.forSelfTest(family).kernels(), 0, waitLimit, 0, 0, 0),
        _ -> true);
  }

  /** Runs a forward pass, and returns the name of the kernels that took it. */
  private static String forwardOn(CudaDevice device, LocalAttention kernel) {
    try (var arena = TensorArena.on(device)) {
      Tensor ones = arena.allocate(DType.BF16, 1, 1, 1, 8).fill(1);
      Tensor out = arena.allocate(DType.BF16, 1, 1, 1, 8);
      kernel.forward(
          AttentionCall.of(ones, ones, ones, AttentionOptions.full()),
          AttentionOutput.of(out, arena.allocate(DType.F32, 1, 1, 1)));
      assertThat(out.toFloatArray()).containsOnly(1);
      return kernel.name();
    }
  }

  private static List<String> warningsOf(Runnable action) {
    var warnings = new ArrayList<String>();
    Logger logger = Logger.getLogger(LocalAttention.class.getName());
    logger.setFilter(
        record -> {
          warnings.add(record.getMessage());
          return false;
        });
    try {
      action.run();
    } finally {
      logger.setFilter(null);
    }
    return warnings;
  }

  /** Never writes the output, or drops one key's dk, or drops dq only in the deterministic mode. */
  private record Faulty(LocalAttention kernel, String wrong) implements LocalAttention {
    @Override
    public void forward(AttentionCall call, AttentionOutput into) {
      if (!wrong.equals("out")) {
        kernel.forward(call, into);
      }
    }

    @Override
    public void backward(
        AttentionCall call, Tensor dout, Tensor lse, Tensor delta, Gradients into, boolean add) {
      kernel.backward(call, dout, lse, delta, into, add);
      if (wrong.equals("dk")) {
        into.dk().select(1, 3).fill(0);
      } else if (call.options().hasDeterministicBackward()) {
        into.dq().fill(0);
      }
    }
  }
}
