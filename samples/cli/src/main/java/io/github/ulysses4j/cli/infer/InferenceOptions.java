package io.github.ulysses4j.cli.infer;

import io.github.ulysses4j.attention.KvCacheOptions;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.train.MemoryOptions;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.model.OffloadStore;
import io.github.ulysses4j.transformer.model.PassOptions;
import java.nio.file.Path;
import java.util.Objects;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options of {@code generate} and {@code eval} for the model's type and its KV cache. */
final class InferenceOptions {
  private static final int CPU_CHUNK = 2048;
  private static final int GPU_CHUNK = 8192;

  @Option(
      names = "--dtype",
      paramLabel = "TYPE",
      converter = Converters.ModelDType.class,
      description =
          "Of the weights, the activations and the cache: f32 or bf16 (default: bf16 on"
              + " GPUs, f32 on the CPU).")
  private @Nullable DType dtype;

  @Option(names = "--int8-cache", description = "Round the KV cache to 8 bits.")
  boolean int8;

  @Option(
      names = "--spill",
      arity = "0..1",
      fallbackValue = MemoryOptions.HOST,
      paramLabel = "host|DIR",
      description = "Keep the KV cache in host memory, or in files under DIR.")
  @Nullable Path spill;

  @Option(
      names = "--resident",
      paramLabel = "SIZE",
      converter = Converters.Bytes.class,
      description = "With --spill, how much of a rank's cache stays on its device (default: none).")
  long resident;

  @Option(
      names = "--chunk",
      paramLabel = "N",
      description = "Tokens of a prompt to read at a time (default: 2K a rank; on GPUs 8K a rank).")
  private @Nullable Integer chunk;

  @Option(
      names = "--page",
      paramLabel = "N",
      description = "Tokens in a page of the cache (default: 256; with --int8-cache, no fewer).")
  private @Nullable Integer page;

  DType dtype(Deployment deployment) {
    return Objects.requireNonNullElse(dtype, deployment.defaultDType());
  }

  PassOptions passOptions(Deployment deployment) {
    return new PassOptions(dtype(deployment), OptionalInt.empty(), false, false);
  }

  int chunk(Deployment deployment) {
    long byDefault = (long) deployment.ranks() * (deployment.isCuda() ? GPU_CHUNK : CPU_CHUNK);
    return chunk != null ? chunk : (int) Math.min(byDefault, 1 << 30);
  }

  long residentOfLayer(int layers) {
    return resident / layers;
  }

  /** Returns a sentence on how to need less memory, which omits options already in use. */
  String memoryAdvice(Deployment deployment) {
    return "Use "
        + (int8 ? "" : "--int8-cache, ")
        + (dtype(deployment) == DType.BF16 ? "" : "--dtype bf16, ")
        + (spill == null ? "--spill DIR, " : "another --spill, ")
        + (page == null ? "" : "a smaller --page, ")
        + "a smaller --chunk or fewer tokens.";
  }

  boolean spillsToHost() {
    return spill != null && spill.toString().equals(MemoryOptions.HOST);
  }

  /** Opens the store for the KV pages that exceed {@code --resident}. */
  OffloadStore openSpill(Device device) {
    Refusal.require(
        spill != null || resident == 0,
        "--resident is given, but there is no place for the rest. Add --spill host, or --spill DIR.");
    return spill == null ? OffloadStore.on(device) : MemoryOptions.storageAt(spill).apply(device);
  }

  KvCacheOptions cache(OffloadStore spillStore, int layers) {
    KvCacheOptions defaults = KvCacheOptions.defaults();
    KvCacheOptions paged = page == null ? defaults : defaults.withPageTokens(page);
    KvCacheOptions typed = int8 ? paged.withInt8() : paged;
    return spillStore.isOffloaded()
        ? typed.withSpill(spillStore.device(), residentOfLayer(layers))
        : typed;
  }
}
