package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.Checks;
import io.github.ulysses4j.memory.Tensor;

/** Queries, keys and values, each {@code [batch, seq, heads, dim]}. */
record Qkv(Tensor q, Tensor k, Tensor v) {
  Kv kv() {
    return new Kv(k, v);
  }

  /** Checks what holds for any part of a problem; the heads are checked against the whole. */
  void check() {
    Checks.rows("q", q);
    Checks.rows("k", k);
    Checks.rows("v", v);
    Checks.require(
        k.dtype() == q.dtype() && v.dtype() == q.dtype(),
        "q, k and v are %s, %s and %s, but they must have one type. Convert them first.",
        q.dtype(),
        k.dtype(),
        v.dtype());
    AttentionShape.checkDims(q.size(3), v.size(3));
    Checks.require(
        k.size(0) == q.size(0) && k.size(3) == q.size(3),
        "q is %s and k is %s, but they must agree in batch and dim, as [batch, seq, heads, dim].",
        q,
        k);
    Checks.require(
        v.size(0) == k.size(0) && v.size(1) == k.size(1) && v.size(2) == k.size(2),
        "k is %s and v is %s, but they may differ only in dim, as [batch, seq, heads, dim].",
        k,
        v);
  }
}
