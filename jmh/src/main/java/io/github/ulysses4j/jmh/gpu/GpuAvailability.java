package io.github.ulysses4j.jmh.gpu;

import io.github.ulysses4j.bindings.cublas.Cublas;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.jmh.BenchmarkMain;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;

/**
 * Says which benchmarks this machine cannot run. Those that need a GPU are named {@code Gpu...}.
 */
public final class GpuAvailability {
  private GpuAvailability() {}

  /** Returns a pattern for each group of benchmarks to skip, with the reason. */
  public static Map<String, String> skipped() {
    var skipped = new LinkedHashMap<String, String>();
    Optional<String> noGpu = reasonAgainst();
    if (noGpu.isPresent()) {
      skipped.put("Gpu", noGpu.get());
      return skipped;
    }
    Cublas.unavailableReason().ifPresent(reason -> skipped.put("GpuGemm", reason));
    Nccl.unavailableReason()
        .or(() -> Optional.of("It needs two GPUs.").filter(_ -> Cuda.deviceCount() < 2))
        .ifPresent(
            reason -> List.of("GpuNccl", "GpuUlysses").forEach(name -> skipped.put(name, reason)));
    return skipped;
  }

  /** Each benchmark calls this too, since JMH can be started without {@link BenchmarkMain}. */
  static void require() {
    Optional<String> reason = reasonAgainst();
    if (reason.isPresent()) {
      throw new IllegalStateException(reason.get());
    }
  }

  private static Optional<String> reasonAgainst() {
    return Cuda.unavailableReason()
        .or(
            () ->
                Optional.of("The GPU is emulated, so its times would mean nothing.")
                    .filter(
                        _ -> Cuda.device(0).name().toLowerCase(Locale.ROOT).contains("emulator")));
  }
}
