package io.github.ulysses4j.gpucheck.workload;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.DType;
import java.util.List;

/** The sizes and mask of an attention problem. The peers get these components as JSON. */
public record ProblemSpec(
    int batch,
    int queries,
    int keys,
    int heads,
    int kvHeads,
    int dim,
    int valueDim,
    ProblemMask mask,
    Feature feature) {

  /** Returns plain self-attention on one batch row in bf16, with no mask. */
  public static ProblemSpec of(int tokens, int heads, int kvHeads, int dim) {
    var none = ProblemMask.of(MaskKind.FULL, 1, tokens);
    return new ProblemSpec(1, tokens, tokens, heads, kvHeads, dim, dim, none, Feature.NONE);
  }

  /** Returns the problem with a mask that fits its batch and lengths, so set those first. */
  public ProblemSpec withMask(MaskKind kind) {
    return with(ProblemMask.of(kind, batch, keys));
  }

  /** Returns a causal problem in which a query sees itself and {@code earlierKeys} more. */
  public ProblemSpec withWindow(int earlierKeys) {
    return with(new ProblemMask(MaskKind.WINDOW, List.of(List.of(earlierKeys))));
  }

  private ProblemSpec with(ProblemMask other) {
    return new ProblemSpec(batch, queries, keys, heads, kvHeads, dim, valueDim, other, feature);
  }

  public ProblemSpec withBatch(int rows) {
    return new ProblemSpec(rows, queries, keys, heads, kvHeads, dim, valueDim, mask, feature);
  }

  public ProblemSpec withLengths(int newQueries, int newKeys) {
    return new ProblemSpec(
        batch, newQueries, newKeys, heads, kvHeads, dim, valueDim, mask, feature);
  }

  public ProblemSpec withValueDim(int other) {
    return new ProblemSpec(batch, queries, keys, heads, kvHeads, dim, other, mask, feature);
  }

  public ProblemSpec withFeature(Feature other) {
    return new ProblemSpec(batch, queries, keys, heads, kvHeads, dim, valueDim, mask, other);
  }

  public DType dtype() {
    return feature == Feature.F32 ? DType.F32 : DType.BF16;
  }

  public AttentionShape shape() {
    return AttentionShape.of(dtype(), batch, heads, dim)
        .withKvHeads(kvHeads)
        .withValueDim(valueDim);
  }

  public TokenLayout layout() {
    return TokenLayout.contiguous(queries, 1).withKeyLength(keys);
  }

  /**
   * Returns the options, with their tensors in host memory. They leave out the bias, which takes
   * gigabytes: {@link ProblemTensors#newOptions} adds it.
   */
  public AttentionOptions options() {
    return feature.addTo(mask.options(keys), heads, keys);
  }

  public double forwardFlops() {
    return 2.0 * (dim + valueDim) * visiblePairs();
  }

  public double backwardFlops() {
    return 2.5 * forwardFlops();
  }

  /** Returns the bytes of K and V that a query sees, summed over the batch. */
  public double visibleKvBytes() {
    int width = feature == Feature.LATENT ? dim : dim + valueDim;
    return visiblePairs() / heads / queries * kvHeads * width * dtype().byteSize();
  }

  private double visiblePairs() {
    return shape().visiblePairs(layout(), options());
  }
}
