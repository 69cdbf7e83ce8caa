package io.github.ulysses4j.cli.infer;

import io.github.ulysses4j.attention.KvCacheOptions;
import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.train.ExecutionOptions;
import io.github.ulysses4j.cli.train.RecipeOptions;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.transformer.model.OffloadStore;
import io.github.ulysses4j.transformer.model.PassOptions;
import java.nio.file.Path;
import java.util.OptionalInt;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The options of {@code generate} and {@code eval} that say how a model runs, and its cache. */
final class InferenceOptions {
  private static final int ORDER = 50;
  private static final int CPU_CHUNK = 2048;
  private static final int GPU_CHUNK = 8192;

  @Option(
      names = "--dtype",
      order = ORDER,
      paramLabel = "TYPE",
      converter = RecipeOptions.Types.class,
      description =
          "Of the weights, the activations and the cache: f32 or bf16 (default: bf16 on"
              + " GPUs, f32 on the CPU).")
  private @Nullable DType dtype;

  @Option(names = "--int8-cache", order = ORDER + 1, description = "Round the KV cache to 8 bits.")
  boolean int8;

  @Option(
      names = "--spill",
      order = ORDER + 2,
      arity = "0..1",
      fallbackValue = ExecutionOptions.HOST,
      paramLabel = "host|DIR",
      description = "Keep the KV cache in host memory, or in files under DIR.")
  @Nullable Path spill;

  @Option(
      names = "--resident",
      order = ORDER + 3,
      paramLabel = "SIZE",
      converter = Converters.Bytes.class,
      description = "With --spill, how much of a rank's cache stays on its device (default: none).")
  long resident;

  @Option(
      names = "--chunk",
      order = ORDER + 4,
      paramLabel = "N",
      converter = Converters.SmallCount.class,
      description = "Tokens of a prompt to read at a time (default: 2K a rank; on GPUs 8K a rank).")
  private @Nullable Integer chunk;

  @Option(
      names = "--page",
      order = ORDER + 5,
      paramLabel = "N",
      converter = Converters.SmallCount.class,
      description = "Tokens in a page of the cache (default: 256; with --int8-cache, no fewer).")
  private @Nullable Integer page;

  /** A GPU's tensor cores take no f32. */
  DType dtype(Deployment deployment) {
    return dtype != null ? dtype : deployment.isCuda() ? DType.BF16 : DType.F32;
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

  /** Returns a sentence on how to need less memory, without what has been done already. */
  String memoryAdvice(Deployment deployment) {
    return "Use "
        + (int8 ? "" : "--int8-cache, ")
        + (dtype(deployment) == DType.BF16 ? "" : "--dtype bf16, ")
        + (spill == null ? "--spill DIR, " : "another --spill, ")
        + (page == null ? "" : "a smaller --page, ")
        + "a smaller --chunk or fewer tokens.";
  }

  boolean spillsToHost() {
    return spill != null && spill.toString().equals(ExecutionOptions.HOST);
  }

  /** Opens the place for pages past the resident ones. */
  OffloadStore openSpill(Device device) {
    BadInputException.require(
        spill != null || resident == 0,
        "--resident is given, but there is no place for the rest. Add --spill host, or --spill DIR.");
    return spill == null
        ? OffloadStore.on(device)
        : ExecutionOptions.storageAt(spill).apply(device);
  }

  KvCacheOptions cache(OffloadStore spillStore, int layers) {
    KvCacheOptions defaults = KvCacheOptions.defaults();
    KvCacheOptions paged = page == null ? defaults : defaults.withPageTokens(page);
    KvCacheOptions typed = int8 ? paged.withInt8() : paged;
    return spillStore.isOffloaded() ? typed.withSpill(spillStore.device(), residentOfLayer(layers)) : typed;
  }
}
