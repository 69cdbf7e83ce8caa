package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.transformer.Refusal;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The sizes and the type of random tensors. */
public final class ShapeOptions {

  @Option(
      names = "--batch",
      paramLabel = "N",
      description = "Random tensors: batch rows (default: 1).")
  private long batch = 1;

  @Option(
      names = "--heads",
      paramLabel = "N",
      description = "Random tensors: query heads (default: 8).")
  private int heads = 8;

  @Option(
      names = "--kv-heads",
      paramLabel = "N",
      description = "Random tensors: KV heads (default: --heads).")
  private @Nullable Integer kvHeads;

  @Option(
      names = "--dim",
      paramLabel = "N",
      description = "Random tensors: the size of a head (default: 64).")
  private int dim = 64;

  @Option(
      names = "--dtype",
      paramLabel = "TYPE",
      converter = Converters.TensorDType.class,
      completionCandidates = Converters.TensorDType.class,
      description = "Random tensors: ${COMPLETION-CANDIDATES} (default: bf16 on a GPU, else f32).")
  private @Nullable DType dtype;

  public AttentionShape shape(Deployment deployment) {
    int keyHeads = Objects.requireNonNullElse(kvHeads, heads);
    Refusal.require(
        heads % keyHeads == 0,
        "--kv-heads is %d, but it must divide the %d query heads. Change it or --heads.",
        keyHeads,
        heads);
    try {
      DType type = Objects.requireNonNullElse(dtype, deployment.defaultDType());
      return AttentionShape.of(type, batch, heads, dim).withKvHeads(keyHeads);
    } catch (IllegalArgumentException e) {
      // Only the dim can be wrong here. The library's advice on axis order applies only to files.
      throw new Refusal(
          "--dim: %s", String.valueOf(e.getMessage()).replaceFirst(" Check the order.*", ""));
    }
  }
}
