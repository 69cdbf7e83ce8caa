package io.github.ulysses4j.gpucheck.workload;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.DType;
import java.util.ArrayList;
import java.util.List;

/**
 * The sizes and mask of attention on one batch row. The peers get these components as JSON.
 *
 * @param window how many earlier keys a query sees, or -1 for all
 * @param documents the boundaries of packed documents; empty if there are none
 */
public record ProblemSpec(
    int queries,
    int keys,
    int heads,
    int kvHeads,
    int dim,
    int valueDim,
    boolean causal,
    int window,
    List<Integer> documents,
    Feature feature) {

  /** The lengths of documents, in 1,024ths of the row. They repeat until the row is full. */
  private static final List<Integer> DOCUMENT_SHARES = List.of(19, 101, 7, 129);

  /** Returns plain self-attention in bf16, with no mask. */
  public static ProblemSpec of(int tokens, int heads, int kvHeads, int dim) {
    return new ProblemSpec(
        tokens, tokens, heads, kvHeads, dim, dim, false, -1, List.of(), Feature.NONE);
  }

  public ProblemSpec withCausalMask() {
    return withWindow(-1);
  }

  /** Returns a causal problem in which a query sees itself and {@code earlierKeys} more. */
  public ProblemSpec withWindow(int earlierKeys) {
    return new ProblemSpec(
        queries, keys, heads, kvHeads, dim, valueDim, true, earlierKeys, documents, feature);
  }

  /** Returns a causal problem of about 16 documents, whose lengths are not multiples of a tile. */
  public ProblemSpec withDocuments() {
    var boundaries = new ArrayList<>(List.of(0));
    while (boundaries.getLast() < keys) {
      long share = DOCUMENT_SHARES.get((boundaries.size() - 1) % DOCUMENT_SHARES.size());
      boundaries.add(Math.min(keys, boundaries.getLast() + (int) (keys * share / 1024) + 3));
    }
    return new ProblemSpec(
        queries, keys, heads, kvHeads, dim, valueDim, true, window, boundaries, feature);
  }

  public ProblemSpec withLengths(int newQueries, int newKeys) {
    return new ProblemSpec(
        newQueries, newKeys, heads, kvHeads, dim, valueDim, causal, window, documents, feature);
  }

  public ProblemSpec withValueDim(int other) {
    return new ProblemSpec(
        queries, keys, heads, kvHeads, dim, other, causal, window, documents, feature);
  }

  public ProblemSpec withFeature(Feature other) {
    return new ProblemSpec(
        queries, keys, heads, kvHeads, dim, valueDim, causal, window, documents, other);
  }

  public DType dtype() {
    return feature == Feature.F32 ? DType.F32 : DType.BF16;
  }

  public AttentionShape shape() {
    return AttentionShape.of(dtype(), 1, heads, dim).withKvHeads(kvHeads).withValueDim(valueDim);
  }

  public TokenLayout layout() {
    return TokenLayout.contiguous(queries, 1).withKeyLength(keys);
  }

  /** Returns the options. A block mask is in host memory. */
  public AttentionOptions options() {
    AttentionOptions options = causal ? AttentionOptions.causal() : AttentionOptions.full();
    if (window >= 0) {
      options = options.withWindow(window, 0);
    }
    options = feature.addTo(options, heads, keys);
    return documents.isEmpty()
        ? options
        : options.withDocuments(documents.stream().mapToLong(each -> each).toArray());
  }

  public double forwardFlops() {
    return 2.0 * (dim + valueDim) * shape().visiblePairs(layout(), options());
  }

  public double backwardFlops() {
    return 2.5 * forwardFlops();
  }
}
