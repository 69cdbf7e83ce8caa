package io.github.ulysses4j.attention.testing;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.Tensor;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** All that a forward and backward pass give, as row-major host arrays. */
public final class CaseResults {
  public static final List<String> NAMES =
      List.of("out", "lse", "dq", "dk", "dv", "dsinks", "dbias");

  public final double[] out;
  public final double[] lse;
  public final double[] dq;
  public final double[] dk;
  public final double[] dv;
  public final double[] dsinks;
  public final double[] dbias;

  /** Makes results that are all zero. */
  public CaseResults(AttentionCase spec) {
    out = new double[CaseInputs.count(spec.outShape())];
    lse = new double[CaseInputs.count(spec.lseShape())];
    dq = new double[CaseInputs.count(spec.qShape())];
    dk = new double[CaseInputs.count(spec.kShape())];
    dv = new double[CaseInputs.count(spec.vShape())];
    dsinks = new double[spec.sinks ? spec.heads : 0];
    dbias = new double[spec.biasGradientCount()];
  }

  public CaseResults(AttentionOutput output, Gradients gradients) {
    out = read(output.out());
    lse = read(output.lse());
    dq = read(gradients.dq());
    dk = read(gradients.dk());
    dv = read(gradients.dv());
    dsinks = gradients.dsinks().map(CaseResults::read).orElse(new double[0]);
    dbias = gradients.dbias().map(CaseResults::read).orElse(new double[0]);
  }

  /**
   * Joins the ranks' results into those of the whole sequence, and sums their shares of dsinks and
   * dbias.
   */
  public static CaseResults unshard(
      AttentionCase spec, TokenLayout layout, List<CaseResults> shards) {
    var whole = new CaseResults(spec);
    for (int rank = 0; rank < shards.size(); rank++) {
      CaseResults shard = shards.get(rank);
      unshard(shard.out, spec.heads * spec.valueDim, layout, rank, whole.out);
      unshard(shard.lse, 1, layout, rank, whole.lse);
      unshard(shard.dq, spec.heads * spec.dim, layout, rank, whole.dq);
      unshard(shard.dk, spec.kvHeads * spec.dim, layout.keys(), rank, whole.dk);
      unshard(shard.dv, spec.kvHeads * spec.valueDim, layout.keys(), rank, whole.dv);
      Arrays.setAll(whole.dsinks, head -> whole.dsinks[head] + shard.dsinks[head]);
      Arrays.setAll(whole.dbias, i -> whole.dbias[i] + shard.dbias[i]);
    }
    return whole;
  }

  /** Both arrays are {@code [rows, tokens, width]}. */
  private static void unshard(
      double[] shard, int width, TokenLayout layout, int rank, double[] whole) {
    int tokens = (int) layout.localLength(rank);
    for (int i = 0; i < shard.length / width; i++) {
      long target = i / tokens * layout.length() + layout.position(rank, i % tokens);
      System.arraycopy(shard, i * width, whole, (int) target * width, width);
    }
  }

  public static double[] read(Tensor tensor) {
    float[] values = tensor.toFloatArray();
    return IntStream.range(0, values.length).mapToDouble(i -> values[i]).toArray();
  }

  /** Returns the arrays in the order of {@link #NAMES}. */
  public List<double[]> all() {
    return List.of(out, lse, dq, dk, dv, dsinks, dbias);
  }

  public void assertSameBitsAs(CaseResults other, Object description) {
    for (int i = 0; i < NAMES.size(); i++) {
      assertThat(Arrays.mismatch(all().get(i), other.all().get(i)))
          .as("first difference in %s; %s", NAMES.get(i), description)
          .isEqualTo(-1);
    }
  }
}
