package io.github.ulysses4j.jmh.gpu;

import io.github.ulysses4j.bindings.cublas.Cublas;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.nccl.Nccl;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;

/** Says which GPU benchmarks this machine cannot run. Their names all start with {@code Gpu}. */
public final class GpuAvailability {
  private GpuAvailability() {}

  /** Returns the name prefix of each group of benchmarks to skip, with the reason. */
  public static Map<String, String> skipped() {
    var skipped = new LinkedHashMap<String, String>();
    reasonAgainst().ifPresent(reason -> skipped.put("Gpu", reason));
    if (!skipped.isEmpty()) {
      return skipped;
    }
    Cublas.unavailableReason().ifPresent(reason -> skipped.put("GpuGemm", reason));
    reasonAgainstNccl().ifPresent(reason -> skipped.put("GpuNccl", reason));
    return skipped;
  }

  /** Returns why this machine cannot run ranks on several GPUs, or nothing if it can. */
  public static Optional<String> reasonAgainstNccl() {
    return reasonAgainst()
        .or(Nccl::unavailableReason)
        .or(() -> Optional.of("It needs two GPUs.").filter(_ -> Cuda.deviceCount() < 2));
  }

  /** Throws without a real GPU. Each benchmark calls it, since JMH can also be started directly. */
  static void require() {
    Optional<String> reason = reasonAgainst();
    if (reason.isPresent()) {
      throw new IllegalStateException(reason.get());
    }
  }

  private static Optional<String> reasonAgainst() {
    if (Cuda.isAvailable() && Cuda.device(0).name().toLowerCase(Locale.ROOT).contains("emulator")) {
      return Optional.of("The GPU is emulated, so its times would mean nothing.");
    }
    return Cuda.unavailableReason();
  }
}
