package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.mask.BatchRows;
import io.github.ulysses4j.attention.mask.VisiblePairs;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * The element type and the sizes of an attention layer, apart from the sequence lengths, which a
 * {@link TokenLayout} holds. Immutable; any thread may use it.
 */
public final class AttentionShape {
  private final DType dtype;
  private final long batch;
  private final int heads;
  private final int kvHeads;
  private final int dim;
  private final int valueDim;
  private final boolean forwardOnly;

  private AttentionShape(
      DType dtype,
      long batch,
      long heads,
      long kvHeads,
      long dim,
      long valueDim,
      boolean forwardOnly) {
    Checks.computable("The element type", dtype);
    Checks.require(batch >= 0, "The batch is %d, but it cannot be negative.", batch);
    checkHeads(heads, kvHeads);
    checkDims(dim, valueDim);
    this.dtype = dtype;
    this.batch = batch;
    this.heads = (int) heads;
    this.kvHeads = (int) kvHeads;
    this.dim = (int) dim;
    this.valueDim = (int) valueDim;
    this.forwardOnly = forwardOnly;
  }

  static void checkHeads(long heads, long kvHeads) {
    Checks.require(
        heads >= 1 && heads <= Integer.MAX_VALUE,
        "There are %d query heads, but there must be from 1 to 2^31 - 1.",
        heads);
    Checks.require(
        kvHeads >= 1 && heads % kvHeads == 0,
        "There are %d query heads and %d KV heads, but the KV heads must divide the query heads."
            + " Check the order of the axes: [batch, seq, heads, dim].",
        heads,
        kvHeads);
  }

  /** Checks what must hold for any part of a problem. The heads are checked against the whole. */
  static void checkInputs(Qkv inputs) {
    Tensor q = inputs.q();
    Tensor k = inputs.k();
    Tensor v = inputs.v();
    Checks.rows("q", q);
    Checks.rows("k", k);
    Checks.rows("v", v);
    Checks.require(
        k.dtype() == q.dtype() && v.dtype() == q.dtype(),
        "q, k and v are %s, %s and %s, but they must have one type. Convert them first.",
        q.dtype(),
        k.dtype(),
        v.dtype());
    checkDims(q.size(3), v.size(3));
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

  private static void checkDims(long dim, long valueDim) {
    for (long size : new long[] {dim, valueDim}) {
      Checks.require(
          size >= 1 && size <= Checks.MAX_DIM,
          "A head has dim %d, but it must be from 1 to %d."
              + " Check the order of the axes: [batch, seq, heads, dim].",
          size,
          Checks.MAX_DIM);
    }
  }

  /** Returns a shape with a KV head for each query head, and values as wide as the keys. */
  public static AttentionShape of(DType dtype, long batch, int heads, int dim) {
    return new AttentionShape(dtype, batch, heads, heads, dim, dim, false);
  }

  /** Returns the shape of these tensors, each {@code [batch, seq, heads, dim]}, if they agree. */
  public static AttentionShape of(Tensor q, Tensor k, Tensor v) {
    checkInputs(new Qkv(q, k, v));
    return new AttentionShape(
        q.dtype(), q.size(0), q.size(2), k.size(2), q.size(3), v.size(3), false);
  }

  /**
   * Returns this shape with grouped-query attention (GQA, or MQA with one KV head). Query head
   * {@code h} uses KV head {@code h / (heads / kvHeads)}.
   */
  public AttentionShape withKvHeads(int kvHeads) {
    return new AttentionShape(dtype, batch, heads, kvHeads, dim, valueDim, forwardOnly);
  }

  /** Returns this shape with another dim for the values and the output. */
  public AttentionShape withValueDim(int valueDim) {
    return new AttentionShape(dtype, batch, heads, kvHeads, dim, valueDim, forwardOnly);
  }

  /**
   * Returns this shape for steps with no backward pass, so that no memory is counted or reserved
   * for one.
   */
  public AttentionShape withoutBackward() {
    return new AttentionShape(dtype, batch, heads, kvHeads, dim, valueDim, true);
  }

  /** Returns false for a shape from {@link #withoutBackward}. */
  public boolean hasBackward() {
    return !forwardOnly;
  }

  /** Returns the type of q, k, v, the output and their gradients. */
  public DType dtype() {
    return dtype;
  }

  /** Returns the number of batch rows. */
  public long batch() {
    return batch;
  }

  /** Returns the number of query heads. */
  public int heads() {
    return heads;
  }

  /** Returns the number of key and value heads. */
  public int kvHeads() {
    return kvHeads;
  }

  /** Returns the dim of a query or key head. */
  public int dim() {
    return dim;
  }

  /** Returns the dim of a value or output head. */
  public int valueDim() {
    return valueDim;
  }

  /**
   * Returns the query-key pairs that the masks leave, over all batch rows, heads and ranks. A
   * forward pass takes {@code 2 * (dim + valueDim)} FLOPs for each, and a backward pass is counted
   * as 2.5 times that.
   */
  public double visiblePairs(TokenLayout layout, AttentionOptions options) {
    options
        .values()
        .checkFits(new BatchRows(batch, true), heads, layout.length(), layout.keys().length());
    return new VisiblePairs(options, layout.length(), layout.keys().length()).count(batch, heads);
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof AttentionShape that
        && dtype == that.dtype
        && batch == that.batch
        && heads == that.heads
        && kvHeads == that.kvHeads
        && dim == that.dim
        && valueDim == that.valueDim
        && forwardOnly == that.forwardOnly;
  }

  @Override
  public int hashCode() {
    return Objects.hash(dtype, batch, heads, kvHeads, dim, valueDim, forwardOnly);
  }

  @Override
  public String toString() {
    return "%s, batch %s, %s:%s heads of dim %s/%s"
        .formatted(dtype, batch, heads, kvHeads, dim, valueDim);
  }
}
