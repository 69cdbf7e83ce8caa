package io.github.ulysses4j.gpucheck.workload;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.DType;
import java.util.ArrayList;
import java.util.List;

/**
 * The sizes and mask of attention on one batch row in bf16. The peers get these components as JSON.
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
    boolean causal,
    int window,
    List<Integer> documents) {

  /** The lengths of documents, in 1,024ths of the row. They repeat until the row is full. */
  private static final List<Integer> DOCUMENT_SHARES = List.of(19, 101, 7, 129);

  /** Returns self-attention with no mask. */
  public static ProblemSpec of(int tokens, int heads, int kvHeads, int dim) {
    return new ProblemSpec(tokens, tokens, heads, kvHeads, dim, false, -1, List.of());
  }

  public ProblemSpec withCausalMask() {
    return withWindow(-1);
  }

  /** Returns a causal problem in which a query sees itself and {@code earlierKeys} more. */
  public ProblemSpec withWindow(int earlierKeys) {
    return new ProblemSpec(queries, keys, heads, kvHeads, dim, true, earlierKeys, documents);
  }

  /** Returns a causal problem of about 16 documents, whose lengths are not multiples of a tile. */
  public ProblemSpec withDocuments() {
    var boundaries = new ArrayList<>(List.of(0));
    while (boundaries.getLast() < keys) {
      long share = DOCUMENT_SHARES.get((boundaries.size() - 1) % DOCUMENT_SHARES.size());
      boundaries.add(Math.min(keys, boundaries.getLast() + (int) (keys * share / 1024) + 3));
    }
    return new ProblemSpec(queries, keys, heads, kvHeads, dim, true, window, boundaries);
  }

  public ProblemSpec withLengths(int newQueries, int newKeys) {
    return new ProblemSpec(newQueries, newKeys, heads, kvHeads, dim, causal, window, documents);
  }

  public AttentionShape shape() {
    return AttentionShape.of(DType.BF16, 1, heads, dim).withKvHeads(kvHeads);
  }

  public TokenLayout layout() {
    return TokenLayout.contiguous(queries, 1).withKeyLength(keys);
  }

  public AttentionOptions options() {
    AttentionOptions options = causal ? AttentionOptions.causal() : AttentionOptions.full();
    if (window >= 0) {
      options = options.withWindow(window, 0);
    }
    return documents.isEmpty()
        ? options
        : options.withDocuments(documents.stream().mapToLong(each -> each).toArray());
  }

  public double forwardFlops() {
    return 4.0 * dim * shape().visiblePairs(layout(), options());
  }

  /** Returns the first key that a query sees. */
  int firstKey(int query) {
    int first = window < 0 ? 0 : Math.max(0, query + keys - queries - window);
    for (int boundary : documents) {
      first = boundary <= query ? Math.max(first, boundary) : first;
    }
    return first;
  }

  /** Returns the index after the last key that a query sees. Documents are always causal. */
  int endKey(int query) {
    return causal ? query + keys - queries + 1 : keys;
  }
}
