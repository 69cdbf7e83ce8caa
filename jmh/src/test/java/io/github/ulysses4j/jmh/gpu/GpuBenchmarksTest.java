package io.github.ulysses4j.jmh.gpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.jmh.cpu.DowncallBenchmark;
import io.github.ulysses4j.jmh.report.BenchmarkReport;
import io.github.ulysses4j.jmh.report.Timing;
import io.github.ulysses4j.jmh.support.WrongResultException;
import io.github.ulysses4j.memory.DType;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Runs each body once, untimed. Its check must fail before that, and pass afterwards. */
class GpuBenchmarksTest {
  @Test
  void aDowncallNeedsNoGpu() throws Throwable {
    var benchmark = new DowncallBenchmark();
    assertThatThrownBy(benchmark::check).isInstanceOf(WrongResultException.class);
    assertThat(benchmark.downcall()).isEqualTo(benchmark.inJava());
    benchmark.check();
  }

  @Test
  @NeedsGpu(emulator = true)
  void refusesToTimeTheEmulator() {
    assertThat(GpuAvailability.skipped()).containsOnlyKeys("Gpu");
    assertThatIllegalStateException()
        .isThrownBy(new GpuCallBenchmark()::setUp)
        .withMessageContaining("emulated");
  }

  @Test
  @NeedsGpu
  void calls() {
    List<Consumer<GpuCallBenchmark>> bodies =
        List.of(
            GpuCallBenchmark::rawCall,
            GpuCallBenchmark::checkedCall,
            GpuCallBenchmark::queuedLaunch,
            GpuCallBenchmark::awaitedLaunch,
            GpuCallBenchmark::poolAllocation,
            GpuCallBenchmark::driverAllocation);
    bodies.forEach(body -> runOnce(new GpuCallBenchmark(), body));
  }

  @ParameterizedTest
  @EnumSource
  @NeedsGpu
  void copies(GpuCopyBenchmark.Route route) {
    var benchmark = new GpuCopyBenchmark();
    benchmark.route = route;
    benchmark.bytes = "128K";
    runOnce(benchmark, GpuCopyBenchmark::copy);
  }

  @Test
  @NeedsGpu(cublas = true)
  void gemm() {
    var benchmark = new GpuGemmBenchmark();
    benchmark.dtype = DType.BF16;
    benchmark.size = "48";
    runOnce(benchmark, GpuGemmBenchmark::multiply);
  }

  @Test
  @NeedsGpu(devices = 2, nccl = true)
  void allToAll() {
    var benchmark = new GpuNcclBenchmark();
    benchmark.bytes = "1K";
    runOnce(benchmark, GpuNcclBenchmark::allToAll);
  }

  @ParameterizedTest
  @EnumSource
  @NeedsGpu
  void attentionKernels(GpuKernelBenchmark.Pass pass) {
    var benchmark = small(new GpuKernelBenchmark());
    benchmark.pass = pass;
    benchmark.seq = "70";
    runOnce(benchmark, GpuKernelBenchmark::attend);
  }

  @ParameterizedTest
  @EnumSource
  @NeedsGpu(devices = 2, nccl = true)
  void ulysses(GpuUlyssesBenchmark.Gpus gpus) {
    var benchmark = small(new GpuUlyssesBenchmark());
    benchmark.gpus = gpus;
    benchmark.seq = "70";
    runOnce(benchmark, GpuUlyssesBenchmark::step);
  }

  @Test
  void reportsAttentionInTeraflops() {
    // 999 causal tokens have 499,500 visible pairs a head, at 4 * dim FLOPs each.
    var params =
        Map.of("dtype", "BF16", "seq", "999", "heads", "2", "dim", "64", "pass", "BACKWARD");
    double seconds = 2 * 499_500 * 256 / 1e13;
    var kernel = new Timing("GpuKernelBenchmark.attend", params, seconds);
    var step = new Timing("GpuUlyssesBenchmark.step", params, seconds);
    assertThat(new BenchmarkReport(List.of(kernel, step)).render())
        .contains("25.0 TFLOP/s", "35.0 TFLOP/s");
  }

  @Test
  void reportsRates() {
    var gemm = new Timing("GpuGemmBenchmark.multiply", Map.of("size", "1000"), 1e-4);
    var copy = new Timing("GpuCopyBenchmark.copy", Map.of("bytes", "1000000"), 1e-4);
    assertThat(new BenchmarkReport(List.of(gemm, copy)).render())
        .contains("20.0 TFLOP/s", "10.0 GB/s");
  }

  private static <T extends GpuAttentionState> T small(T benchmark) {
    benchmark.dtype = DType.BF16;
    benchmark.heads = 2;
    benchmark.dim = 64;
    return benchmark;
  }

  private static <T extends GpuBenchmark> void runOnce(T benchmark, Consumer<T> body) {
    benchmark.open();
    assertThatThrownBy(benchmark::check).isInstanceOf(WrongResultException.class);
    body.accept(benchmark);
    benchmark.tearDown();
  }
}
