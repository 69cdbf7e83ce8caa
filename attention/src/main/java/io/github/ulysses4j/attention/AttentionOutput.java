package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.cpu.RowOps;
import io.github.ulysses4j.attention.cuda.CudaRowOps;
import io.github.ulysses4j.attention.internal.TensorLeases;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * What a forward pass writes: the output and each row's log-sum-exp. A row that sees no key has
 * output 0, and an lse of −∞ or its sink.
 *
 * <p>It borrows its tensors. Any thread may use it, and the caller orders writes.
 */
public final class AttentionOutput {
  private final Tensor out;
  private final Tensor lse;

  private AttentionOutput(Tensor out, Tensor lse) {
    this.out = out;
    this.lse = lse;
    check();
  }

  /**
   * Pairs the caller's tensors.
   *
   * @param out {@code [batch, seq, heads, valueDim]}
   * @param lse f32, {@code [batch, heads, seq]}
   */
  public static AttentionOutput of(Tensor out, Tensor lse) {
    return new AttentionOutput(out, lse);
  }

  /** Returns the output, {@code [batch, seq, heads, valueDim]}. */
  public Tensor out() {
    return out;
  }

  /** Returns the natural logarithm of each softmax denominator, f32 {@code [batch, heads, seq]}. */
  public Tensor lse() {
    return lse;
  }

  /**
   * Turns this into the result over its own keys and those of another partial result. This output
   * must be f32, so that error does not grow with the number of merges. Merging a result over no
   * keys changes nothing. At most one of the merged results may have been computed with the sinks.
   */
  public void merge(AttentionOutput other) {
    checkWritable(DType.F32, other.out.shape());
    other.check();
    new AliasCheck(Map.of("the other out", other.out, "the other lse", other.lse))
        .result("out", out)
        .result("lse", lse);
    try (var leases = new TensorLeases(out.device())) {
      if (out.device() instanceof CudaDevice gpu) {
        CudaRowOps.merge(
            gpu,
            leases.hold(out),
            leases.hold(lse),
            leases.hold(other.out),
            leases.hold(other.lse));
      } else {
        RowOps.merge(
            leases.hold(out), leases.hold(lse), leases.hold(other.out), leases.hold(other.lse));
      }
    }
  }

  /**
   * Writes {@code rowsum(dout * out)}, which {@link LocalAttention#backward} takes.
   *
   * @param delta f32, {@code [batch, heads, seq]}
   */
  public void writeDelta(Tensor dout, Tensor delta) {
    writeRowSums(dout, null, delta);
  }

  /**
   * Writes {@code rowsum(dout * out) - dlse}, with which a backward pass includes the gradient that
   * arrives through the lse. A row whose lse is −∞ takes none.
   *
   * @param dlse f32, as {@code delta}
   */
  public void writeDelta(Tensor dout, Tensor dlse, Tensor delta) {
    Checks.statistics("dlse", dlse, out);
    writeRowSums(dout, dlse, delta);
  }

  private void writeRowSums(Tensor dout, @Nullable Tensor dlse, Tensor delta) {
    check();
    Checks.rows("dout", dout, out.shape());
    Checks.statistics("delta", delta, out);
    Checks.result("delta", delta, DType.F32);
    new AliasCheck(Map.of("out", out, "lse", lse, "dout", dout)).result("delta", delta);
    if (dlse != null) {
      new AliasCheck(Map.of("dlse", dlse)).result("delta", delta);
    }
    try (var leases = new TensorLeases(out.device())) {
      Tensor sums = leases.hold(delta);
      if (out.device() instanceof CudaDevice gpu) {
        CudaRowOps.delta(gpu, sums, leases.hold(out), leases.hold(dout));
        if (dlse != null) {
          CudaRowOps.subtractLseGradient(gpu, sums, leases.hold(lse), leases.hold(dlse));
        }
      } else {
        RowOps.delta(sums, leases.hold(out), leases.hold(dout));
        if (dlse != null) {
          RowOps.subtractLseGradient(sums, leases.hold(lse), leases.hold(dlse));
        }
      }
    }
  }

  /**
   * Writes what these rows add to the gradient of the sinks.
   *
   * @param sinks f32, one for each head of this output
   * @param delta what {@link #writeDelta} wrote
   * @param dsinks f32, as {@code sinks}
   */
  public void writeSinkGradient(Tensor sinks, Tensor delta, Tensor dsinks) {
    check();
    Checks.input("sinks", sinks, "[heads]", out.size(2));
    Checks.statistics("delta", delta, out);
    Checks.input("dsinks", dsinks, "[heads]", out.size(2));
    Checks.result("dsinks", dsinks, DType.F32);
    new AliasCheck(Map.of("sinks", sinks, "lse", lse, "delta", delta)).result("dsinks", dsinks);
    try (var leases = new TensorLeases(out.device())) {
      if (out.device() instanceof CudaDevice gpu) {
        CudaRowOps.sinkGradient(
            gpu,
            leases.hold(dsinks),
            leases.holdOption(sinks),
            leases.hold(lse),
            leases.hold(delta));
      } else {
        RowOps.sinkGradient(
            leases.hold(dsinks), leases.holdOption(sinks), leases.hold(lse), leases.hold(delta));
      }
    }
  }

  void check() {
    Checks.rows("out", out);
    Checks.statistics("lse", lse, out);
  }

  void checkWritable(DType inputs, long[] shape) {
    Checks.rows("out", out, shape);
    Checks.statistics("lse", lse, out);
    Checks.result("out", out, inputs);
    Checks.result("lse", lse, DType.F32);
  }
}
