package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.Workers;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Locale;
import java.util.Objects;
import java.util.OptionalLong;
import java.util.function.Supplier;

/** Compares the {@link SampledRows} that one rank holds with the {@link Float64RowReference}. */
public final class SampledCheck {
  /** How many standard deviations of the summed rounding errors are tolerated. */
  private static final double DEVIATIONS = 4;

  private final AttentionJob job;
  private final long seed;
  private final Float64RowReference reference;
  private final TokenLayout layout;
  private final int rank;
  private final ResultShard results;
  private final Gradients gradients;

  /** The relative error expected from computing scores, exponentials and sums in f32. */
  private final double arithmetic;

  /** {@link #arithmetic} plus two roundings to the tensors' type. */
  private final double precision;

  /** The absolute error allowed for a result that underflows its type. */
  private final double underflow;

  /** The typical size of a term in the sums for out and dv, before its softmax weight. */
  private final double valueTerm;

  /** The typical size of a term in the sums for dq and dk, before its softmax weight. */
  private final double gradientTerm;

  public SampledCheck(
      AttentionJob job, RandomInputs inputs, TokenLayout layout, int rank, ResultShard results) {
    this.job = job;
    this.seed = inputs.seed();
    this.reference = new Float64RowReference(job, inputs);
    this.layout = layout;
    this.rank = rank;
    this.results = results;
    this.gradients = Objects.requireNonNull(results.gradients());

    AttentionShape shape = job.shape();
    double scale = Math.abs(job.options().scale(shape.dim()));
    double terms = (double) reference.keysSeenBy(job.queries() / 2).length();
    arithmetic = 1e-5 + 0x1p-21 * scale * shape.dim() + 0x1p-24 * Math.sqrt(terms);
    precision = arithmetic + 2 * roundoff(shape.dtype());
    underflow = shape.dtype() == DType.F16 ? 0x1p-23 : 1e-30;
    valueTerm = 1 / (1 - (double) job.options().dropout());
    gradientTerm = 2 * valueTerm * scale * Math.sqrt(shape.valueDim());
  }

  /** {@code pairs}, the whole job's visible query-key pairs, sets how many rows are checked. */
  public SampledCheckResult run(double pairs) {
    SampledRows samples = SampledRows.pick(job, seed, layout, reference, pairs);
    var checks = new ArrayList<Supplier<SampledCheckResult>>();
    for (Float64RowReference.Row row : samples.keys()) {
      localIndex(row).ifPresent(index -> checks.add(() -> checkKey(row, index)));
    }
    for (Float64RowReference.Row row : samples.queries()) {
      localIndex(row).ifPresent(index -> checks.add(() -> checkQuery(row, index)));
    }
    SampledCheckResult[] checkResults = new SampledCheckResult[checks.size()];
    Workers workers = results.out().device().workers();
    workers.forEach(
        checkResults.length, _ -> i -> checkResults[(int) i] = checks.get((int) i).get());
    return Arrays.stream(checkResults)
        .reduce(SampledCheckResult.NOTHING_CHECKED, SampledCheckResult::and);
  }

  private SampledCheckResult checkQuery(Float64RowReference.Row row, long index) {
    Float64RowReference.Query want = reference.query(row);
    double lse =
        results
            .lse()
            .select(0, row.batchRow())
            .select(0, row.head())
            .slice(0, index, 1)
            .toFloatArray()[0];
    return new SampledCheckResult(1, 0, 0, "")
        .and(compare("out", results.out(), row, index, want.out(), valueTerm * want.spread()))
        .and(compare("lse", row, lse, want.lse(), 2 * arithmetic + 0x1p-21 * Math.abs(want.lse())))
        .and(compare("dq", gradients.dq(), row, index, want.dq(), gradientTerm * want.spread()));
  }

  private SampledCheckResult checkKey(Float64RowReference.Row row, long index) {
    Float64RowReference.Key want = reference.key(row);
    return new SampledCheckResult(0, 1, 0, "")
        .and(compare("dk", gradients.dk(), row, index, want.dk(), gradientTerm * want.spread()))
        .and(compare("dv", gradients.dv(), row, index, want.dv(), valueTerm * want.spread()));
  }

  /**
   * The tolerance scales with the row's typical size, because long sequences give small results.
   */
  private SampledCheckResult compare(
      String name,
      Tensor shard,
      Float64RowReference.Row row,
      long index,
      double[] want,
      double typical) {
    SampledCheckResult checkResult = SampledCheckResult.NOTHING_CHECKED;
    float[] found =
        shard.select(0, row.batchRow()).select(0, index).select(0, row.head()).toFloatArray();
    for (int i = 0; i < want.length; i++) {
      double got = found[i];
      double tolerance = precision * (DEVIATIONS * typical + Math.abs(want[i])) + underflow;
      if (error(got, want[i], tolerance) > checkResult.worstError()) {
        checkResult = compare(name + "[" + i + "]", row, got, want[i], tolerance);
      }
    }
    return checkResult;
  }

  private static SampledCheckResult compare(
      String name, Float64RowReference.Row row, double got, double want, double tolerance) {
    double error = error(got, want, tolerance);
    if (error <= 1) {
      return new SampledCheckResult(0, 0, error, "");
    }
    String place =
        String.format(
            Locale.ROOT,
            "%s of token %d, head %d, batch row %d is %.7g, but should be %.7g within %.2g",
            name,
            row.position(),
            row.head(),
            row.batchRow(),
            got,
            want,
            tolerance);
    return new SampledCheckResult(0, 0, error, place);
  }

  private static double error(double got, double want, double tolerance) {
    double error = Math.abs(got - want) / tolerance;
    return Double.isNaN(error) ? Double.POSITIVE_INFINITY : error;
  }

  private OptionalLong localIndex(Float64RowReference.Row row) {
    return layout.chunks(rank).stream()
        .filter(chunk -> row.position() >= chunk.start())
        .filter(chunk -> row.position() < chunk.start() + chunk.length())
        .mapToLong(chunk -> chunk.localStart() + row.position() - chunk.start())
        .findFirst();
  }

  private static double roundoff(DType dtype) {
    return switch (dtype) {
      case BF16 -> 0x1p-8;
      case F16 -> 0x1p-11;
      default -> 0x1p-24;
    };
  }
}
