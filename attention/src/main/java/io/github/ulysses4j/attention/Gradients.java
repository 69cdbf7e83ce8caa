package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.Objects;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * What a backward pass writes: a gradient for each of q, k and v, in its shape.
 *
 * <p>It borrows its tensors. Any thread may use it, and the caller orders writes.
 */
public final class Gradients {
  private final Tensor dq;
  private final Tensor dk;
  private final Tensor dv;
  private final @Nullable Tensor dsinks;
  private final @Nullable Tensor dbias;

  private Gradients(
      Tensor dq, Tensor dk, Tensor dv, @Nullable Tensor dsinks, @Nullable Tensor dbias) {
    this.dq = Objects.requireNonNull(dq, "dq");
    this.dk = Objects.requireNonNull(dk, "dk");
    this.dv = Objects.requireNonNull(dv, "dv");
    this.dsinks = dsinks;
    this.dbias = dbias;
  }

  /** Groups the caller's tensors. */
  public static Gradients of(Tensor dq, Tensor dk, Tensor dv) {
    return new Gradients(dq, dk, dv, null, null);
  }

  /** Asks a sequence-parallel backward pass for the sinks' gradient too: f32, {@code [heads]}. */
  public Gradients withSinkGradient(Tensor dsinks) {
    return new Gradients(dq, dk, dv, Objects.requireNonNull(dsinks, "dsinks"), dbias);
  }

  /** Asks a backward pass for the bias's gradient too: f32, in the shape of the whole bias. */
  public Gradients withBiasGradient(Tensor dbias) {
    return new Gradients(dq, dk, dv, dsinks, Objects.requireNonNull(dbias, "dbias"));
  }

  /** Returns the gradient of the queries. */
  public Tensor dq() {
    return dq;
  }

  /** Returns the gradient of the keys. */
  public Tensor dk() {
    return dk;
  }

  /** Returns the gradient of the values. */
  public Tensor dv() {
    return dv;
  }

  /**
   * Returns what this rank's tokens add to the gradient of the sinks. Sum it over the ranks, as for
   * any weight that they all hold.
   */
  public Optional<Tensor> dsinks() {
    return Optional.ofNullable(dsinks);
  }

  /**
   * Returns what this rank's work adds to the gradient of the bias, in the shape of the whole bias.
   * Sum it over the ranks, as for {@link #dsinks}.
   */
  public Optional<Tensor> dbias() {
    return Optional.ofNullable(dbias);
  }

  void checkWritable(Qkv inputs, AttentionOptions options) {
    if (dbias != null) {
      Checks.require(
          options.bias().isPresent(),
          "There is a tensor for dbias, but the options have no bias. Leave out one or add the other.");
      Checks.input("dbias", dbias, "that of the bias", options.bias().orElseThrow().shape());
      Checks.result("dbias", dbias, DType.F32);
    }
    checkWritable("dq", dq, inputs.q());
    checkWritable("dk", dk, inputs.k());
    checkWritable("dv", dv, inputs.v());
  }

  private static void checkWritable(String name, Tensor gradient, Tensor input) {
    Checks.rows(name, gradient, input.shape());
    Checks.result(name, gradient, input.dtype());
  }
}
