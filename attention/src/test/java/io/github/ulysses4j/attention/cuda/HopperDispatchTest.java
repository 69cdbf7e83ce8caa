package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseMasks;
import io.github.ulysses4j.attention.testing.CaseMasks.KeyMaskKind;
import io.github.ulysses4j.attention.testing.CaseMasks.PadKind;
import io.github.ulysses4j.attention.testing.CaseMasks.RangeKind;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.CaseTensors;
import io.github.ulysses4j.attention.testing.ConfiguredCudaKernel;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.LocalAttentionRunner;
import io.github.ulysses4j.attention.testing.ParallelRun;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.attention.testing.TestSchemes;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Which calls use the Hopper kernels and which use the Ampere kernels, on a GPU that can run both.
 */
@Tag("hopper")
@NeedsGpu(hopper = true)
class HopperDispatchTest {
  private CudaDevice device;
  private TensorArena arena;

  @BeforeEach
  void open() {
    device = CudaDevice.open(0);
    arena = TensorArena.on(device);
  }

  @AfterEach
  void close() {
    arena.close();
    device.close();
  }

  private static AttentionCase plain() {
    return new AttentionCase(37).dims(32, 32).dtype(BF16).causal();
  }

  private static CaseMasks everyMask() {
    return new CaseMasks()
        .padding(PadKind.LEFT, 33)
        .keyMask(KeyMaskKind.HOLES)
        .ranges(RangeKind.TWO_LISTED)
        .mask(DType.BOOL, "qk");
  }

  static Stream<Arguments> casesThatHopperLacks() {
    return Stream.of(
        Arguments.of(plain().dtype(F32), "cuda-sm80", "f32"),
        Arguments.of(plain().dims(12, 12), "cuda-sm80", "16 bytes"));
  }

  @ParameterizedTest
  @MethodSource("casesThatHopperLacks")
  void otherOptionsGoToAmpereUnlessHopperIsForced(AttentionCase spec, String name, String reason) {
    var inputs = new CaseInputs(spec);
    LocalAttention kernel = LocalAttention.on(device);
    new ExpectedResults(inputs).check(new LocalAttentionRunner(kernel, arena).whole(inputs), name);
    assertThat(kernel.name()).isEqualTo(name);
    assertThatIllegalArgumentException()
        .isThrownBy(
            () ->
                new LocalAttentionRunner(ConfiguredCudaKernel.hopper(device), arena).whole(inputs))
        .withMessageContainingAll("ulysses4j.cuda.kernels is hopper", reason, "auto");
    assertThatIllegalArgumentException()
        .isThrownBy(
            () ->
                ConfiguredCudaKernel.hopper(device)
                    .prepare(spec.shape(), TokenLayout.contiguous(37, 1), inputs.options(arena)))
        .withMessageContaining(reason);
  }

  static Stream<Arguments> casesAndTheirFamilies() {
    Supplier<AttentionCase> full =
        () -> new AttentionCase(160).keys(176).heads(1, 1).dims(128, 128).dtype(BF16);
    return Stream.of(
        Arguments.of(plain(), "bf16_64", "bf16_64"),
        Arguments.of(plain().blocks(8, false), "bf16_64", "bf16_64"),
        Arguments.of(plain().deterministic(), "bf16_64", "bf16_64"),
        Arguments.of(plain().with(everyMask()), "bf16_64", "bf16_64"),
        Arguments.of(
            plain().with(new CaseMasks().bias(F32, "qk")), "general_bf16_64", "general_bf16_64"),
        Arguments.of(plain().softcap(3), "general_bf16_64", "general_bf16_64"),
        Arguments.of(plain().alibi(), "general_bf16_64", "general_bf16_64"),
        Arguments.of(plain().dropout(0.1f), "general_bf16_64", "general_bf16_64"),
        Arguments.of(plain().scale(-1), "general_bf16_64", "general_bf16_64"),
        Arguments.of(plain().dims(80, 80), "bf16_96", "bf16_96"),
        Arguments.of(plain().dims(192, 128), "bf16_192_128", "bf16_192_128"),
        Arguments.of(plain().dims(64, 136), "bf16_192", "bf16_192"),
        Arguments.of(plain().dims(200, 8), "bf16_256", "bf16_256"),
        Arguments.of(full.get(), "unmasked_bf16_128", "unmasked_bf16_128"),
        Arguments.of(full.get().dims(96, 96), "unmasked_bf16_96", "bf16_96"),
        Arguments.of(full.get().window(200, 200), "unmasked_bf16_128", "unmasked_bf16_128"),
        Arguments.of(full.get().window(174, 159), "bf16_128", "bf16_128"),
        Arguments.of(full.get().window(175, 158), "bf16_128", "bf16_128"),
        Arguments.of(full.get().keys(256), "bf16_128", "unmasked_bf16_128"));
  }

  @ParameterizedTest
  @MethodSource("casesAndTheirFamilies")
  void eachPassRunsOnTheFamilyThatFitsItBest(AttentionCase spec, String forward, String backward) {
    var inputs = new CaseInputs(spec);
    LocalAttention kernel = ConfiguredCudaKernel.hopper(device);
    // This runs the self-tests, which launch kernels too.
    kernel.prepare(spec.shape(), TokenLayout.contiguous(spec.queries, 1), inputs.options(arena));
    var runner = new LocalAttentionRunner(kernel, arena);
    HopperLaunchCounts.assertLaunches(
        () -> new ExpectedResults(inputs).check(runner.whole(inputs), spec),
        "forward_hopper_" + forward,
        "backward_hopper_" + backward);
    assertThat(kernel.name()).isEqualTo("cuda-sm90");
  }

  @Test
  void ampereCanBeForced() {
    var inputs = new CaseInputs(plain());
    LocalAttention kernel = ConfiguredCudaKernel.ampere(device);
    new ExpectedResults(inputs)
        .check(new LocalAttentionRunner(kernel, arena).whole(inputs), "forced");
    assertThat(kernel.name()).isEqualTo("cuda-sm80");
  }

  @Test
  void keysBroadcastByAStrideOfZeroGoToAmpere() {
    var inputs = new CaseInputs(plain().batch(2));
    System.arraycopy(inputs.k, 0, inputs.k, inputs.k.length / 2, inputs.k.length / 2);
    var apart = CaseTensors.of(inputs, StridePattern.CONTIGUOUS, arena);
    Tensor k = view(apart.k(), apart.k().shape(), 0, 64, 32);
    var tensors = new CaseTensors(apart.q(), k, apart.v(), apart.dout(), apart.options());
    LocalAttention kernel = LocalAttention.on(device);
    var runner = new LocalAttentionRunner(kernel, arena);
    new ExpectedResults(inputs)
        .check(runner.run(tensors.call(), tensors, StridePattern.CONTIGUOUS, BF16), k);
    assertThat(kernel.name()).isEqualTo("cuda-sm80");
  }

  @Test
  void aGradientWhoseHeadStrideIsNoMultipleOfItsTokenStrideStaysOnHopper() {
    var inputs = new CaseInputs(plain());
    var tensors = CaseTensors.of(inputs, StridePattern.CONTIGUOUS, arena);
    AttentionOutput output = tensors.newOutput(BF16, StridePattern.CONTIGUOUS, arena);
    Gradients rest = tensors.newGradients(F32, StridePattern.CONTIGUOUS, arena);
    Tensor dq = view(arena.allocate(F32, 4096), tensors.q().shape(), 4096, 32, 37 * 32 + 16);
    var gradients = Gradients.of(dq, rest.dk(), rest.dv());
    Tensor delta = arena.copyOf(output.lse());
    LocalAttention kernel = LocalAttention.on(device);
    kernel.forward(tensors.call(), output);
    output.writeDelta(tensors.dout(), delta);
    kernel.backward(tensors.call(), tensors.dout(), output.lse(), delta, gradients, false);
    new ExpectedResults(inputs).check(new CaseResults(output, gradients), dq);
    assertThat(kernel.name()).isEqualTo("cuda-sm90");
  }

  private Tensor view(Tensor memory, long[] shape, long batch, long token, long head) {
    long[] strides = {batch, token, head, 1};
    return device.wrap(device.addressOf(memory), memory.dtype(), shape, strides);
  }

  @Test
  void emptyCallsAreTakenEvenWhenHopperIsForced() {
    var runner = new LocalAttentionRunner(ConfiguredCudaKernel.hopper(device), arena);
    for (AttentionCase spec : List.of(new AttentionCase(5).keys(0), new AttentionCase(0).keys(5))) {
      var inputs = new CaseInputs(spec.dtype(BF16));
      new ExpectedResults(inputs).check(runner.whole(inputs), "empty");
    }
  }

  @ParameterizedTest
  @CsvSource({"kernels, fast, auto", "tiling, 3, 0 to 2", "waitLimit, -1, from 0"})
  void aBadSettingIsRefused(String name, String value, String rule) {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> ConfiguredCudaKernel.with(device, Map.of(name, value)))
        .withMessageContainingAll("ulysses4j.cuda." + name, "'" + value + "'", rule);
  }

  @Test
  @NeedsGpu(emulator = true)
  void aPreparedKernelLoadsNothingMoreAndNeverWaits() {
    var inputs = new CaseInputs(plain());
    LocalAttention kernel = LocalAttention.on(device);
    kernel.prepare(inputs.spec.shape(), TokenLayout.contiguous(37, 1), inputs.options(arena));
    var runner = new LocalAttentionRunner(kernel, arena);
    Runnable full = runner.repeatable(inputs);
    Runnable empty = runner.repeatable(new CaseInputs(plain().keys(0)));
    long modules = Emulator.counter("liveModules");
    long waits = Emulator.counter("threadHostWaits");
    full.run();
    empty.run();
    assertThat(Emulator.counter("liveModules")).isEqualTo(modules);
    assertThat(Emulator.counter("threadHostWaits")).isEqualTo(waits);
  }

  static List<Scheme> schemes() {
    return TestSchemes.onGpus(4);
  }

  @ParameterizedTest
  @MethodSource("schemes")
  void everyStrategyStaysOnHopper(Scheme scheme) {
    var spec = new AttentionCase(131).batch(2).heads(4, 2).dims(32, 32).dtype(BF16).window(70, 0);
    var inputs =
        new CaseInputs(spec.documents(new long[] {0, 1, 90, 131}).withFewHeadsIfUnsplit(scheme));
    var parallel =
        new ParallelRun(scheme, 4, scheme.layout(8, 4).chunks(0).size() == 2, StridePattern.INSET);
    new ExpectedResults(inputs)
        .check(parallel.runOnGpus(inputs, ConfiguredCudaKernel::hopper), parallel);
  }

  @ParameterizedTest
  @MethodSource("schemes")
  void everyStrategyTakesEveryMaskOnHopper(Scheme scheme) {
    var spec = new AttentionCase(61).heads(4, 2).dims(32, 32).dtype(BF16).sinks();
    spec.with(everyMask().trainableBias(BF16, "hqk").dlse());
    var inputs = new CaseInputs(spec.withFewHeadsIfUnsplit(scheme));
    var parallel =
        new ParallelRun(scheme, 4, scheme.layout(8, 4).chunks(0).size() == 2, StridePattern.INSET);
    new ExpectedResults(inputs)
        .check(parallel.runOnGpus(inputs, ConfiguredCudaKernel::hopper), parallel);
  }
}
