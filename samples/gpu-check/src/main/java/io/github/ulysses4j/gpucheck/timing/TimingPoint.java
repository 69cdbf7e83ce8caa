package io.github.ulysses4j.gpucheck.timing;

import io.github.ulysses4j.gpucheck.workload.Feature;
import io.github.ulysses4j.gpucheck.workload.MaskKind;
import io.github.ulysses4j.gpucheck.workload.ProblemSpec;
import java.util.Locale;

/**
 * One call and problem size to time. Its name, such as {@code forward d128 causal 16K 32:8}, is
 * never reused. A feature, or a number of queries to decode, comes first in the name, so that a
 * pattern such as {@code ^forward} finds only plain calls. So does the word {@code masked}, for all
 * but the basic masks. A batch of four rows is {@code 4x8K}.
 *
 * @param queries the same as {@code tokens}, except in decoding
 */
public record TimingPoint(
    Kind kind,
    int dim,
    int valueDim,
    MaskKind mask,
    Feature feature,
    int batch,
    int queries,
    int tokens,
    int heads,
    int kvHeads) {
  private static final int WINDOW = 4096;

  /** What is called. A backward pass includes its row sums, and the casts of its gradients. */
  public enum Kind {
    FORWARD,
    BACKWARD,
    /** A few queries over {@code tokens} cached tokens. */
    DECODE,
    /** A device copy of a tensor of this shape, whose bandwidth bounds that of decoding. */
    COPY,
    /** A step of {@link TrainingStepTimer}'s model. */
    TRAIN;

    /** Returns the name in lower case, as point names and JSON requests have it. */
    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  /** Returns a plain point on one batch row in bf16. One that decodes has one query. */
  static TimingPoint of(Kind kind, int dim, MaskKind mask, int tokens, int heads, int kvHeads) {
    int queries = kind == Kind.DECODE ? 1 : tokens;
    return new TimingPoint(kind, dim, dim, mask, Feature.NONE, 1, queries, tokens, heads, kvHeads);
  }

  TimingPoint withValueDim(int other) {
    return new TimingPoint(kind, dim, other, mask, feature, batch, queries, tokens, heads, kvHeads);
  }

  TimingPoint withFeature(Feature other) {
    return new TimingPoint(
        kind, dim, valueDim, mask, other, batch, queries, tokens, heads, kvHeads);
  }

  TimingPoint withBatch(int other) {
    return new TimingPoint(
        kind, dim, valueDim, mask, feature, other, queries, tokens, heads, kvHeads);
  }

  TimingPoint withQueries(int other) {
    return new TimingPoint(
        kind, dim, valueDim, mask, feature, batch, other, tokens, heads, kvHeads);
  }

  public String name() {
    String rows = batch == 1 ? "" : batch + "x";
    return "%s %s %s%dK %d:%d".formatted(call(), mask, rows, tokens >> 10, heads, kvHeads);
  }

  /** Returns what all points on the same kernel share. FlexAttention compiles each mask apart. */
  String kernelKey() {
    return mask.isBasic() ? call() : call() + " " + mask;
  }

  private String call() {
    return (mask.isBasic() ? "" : "masked ")
        + (feature == Feature.NONE ? "" : feature + " ")
        + (kind == Kind.DECODE && queries > 1 ? queries + "-query " : "")
        + (kind + " d" + dim)
        + (valueDim == dim ? "" : "/" + valueDim);
  }

  /** Returns the problem, or with {@code small} a tiny one of the same kind for the emulator. */
  ProblemSpec problem(boolean small) {
    int length = small ? smallLength() : tokens;
    ProblemSpec plain =
        small
            ? ProblemSpec.of(length, 2, heads == kvHeads ? 2 : 1, dim).withBatch(Math.min(batch, 3))
            : ProblemSpec.of(length, heads, kvHeads, dim).withBatch(batch);
    ProblemSpec sized =
        plain
            .withLengths(Math.min(queries, length), length)
            .withValueDim(valueDim)
            .withFeature(feature);
    return mask == MaskKind.WINDOW && !small ? sized.withWindow(WINDOW - 1) : sized.withMask(mask);
  }

  /** Returns few tokens, but enough to reach the kernels that the full size does. */
  private int smallLength() {
    int length = 5 * Integer.numberOfTrailingZeros(tokens) - 20; // 30 to 65
    if (kind == Kind.DECODE) {
      return 16 * length; // the keys are split
    }
    // Hopper's unmasked kernels take only lengths that their larger tiles hardly pad.
    return mask == MaskKind.FULL && dim == 128 ? 100 + length : length;
  }

  /** Returns the FLOPs of one call, or 0 if the point is not measured in FLOP/s. */
  double flops(boolean small) {
    return switch (kind) {
      case FORWARD -> problem(small).forwardFlops();
      case BACKWARD -> problem(small).backwardFlops();
      case TRAIN -> TrainingStepTimer.flops(problem(small), small);
      case DECODE, COPY -> 0;
    };
  }

  /** Returns the bytes that one call must read and write, or 0 if it is not measured in GB/s. */
  double bytes(boolean small) {
    // A copy reads and writes a tensor of K's size, which is as much as K and V.
    return kind == Kind.DECODE || kind == Kind.COPY ? problem(small).visibleKvBytes() : 0;
  }
}
