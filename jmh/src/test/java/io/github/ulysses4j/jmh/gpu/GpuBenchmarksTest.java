package io.github.ulysses4j.jmh.gpu;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.jmh.support.AttentionVariant;
import io.github.ulysses4j.jmh.support.WrongResultException;
import io.github.ulysses4j.memory.DType;
import java.util.List;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/**
 * Runs each benchmark once, untimed. The benchmark's check must fail before the run, and pass
 * after.
 */
class GpuBenchmarksTest {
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
  @EnumSource(names = {"PLAIN", "DETERMINISTIC"})
  @NeedsGpu
  void attentionOnOneGpu(AttentionVariant variant) {
    runOnce(ulysses(GpuUlyssesBenchmark.Gpus.ONE, variant), GpuUlyssesBenchmark::step);
  }

  @Test
  @NeedsGpu(devices = 2, nccl = true)
  void ulyssesOnAllGpus() {
    runOnce(
        ulysses(GpuUlyssesBenchmark.Gpus.ALL, AttentionVariant.PLAIN), GpuUlyssesBenchmark::step);
  }

  private static GpuUlyssesBenchmark ulysses(
      GpuUlyssesBenchmark.Gpus gpus, AttentionVariant variant) {
    var benchmark = new GpuUlyssesBenchmark();
    benchmark.gpus = gpus;
    benchmark.variant = variant;
    benchmark.dtype = DType.BF16;
    benchmark.seq = "70";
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
