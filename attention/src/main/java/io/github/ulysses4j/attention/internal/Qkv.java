package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.memory.Tensor;

/** Queries, keys and values, each {@code [batch, seq, heads, dim]}. */
public record Qkv(Tensor q, Tensor k, Tensor v) {
  public Kv kv() {
    return new Kv(k, v);
  }
}
