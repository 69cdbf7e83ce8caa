package io.github.ulysses4j.gpucheck.timing;

import io.github.ulysses4j.gpucheck.workload.ProblemSpec;
import java.util.Locale;

/**
 * One call and problem size to time. Its name, such as {@code forward d128 causal 16K 32:8}, is
 * never reused.
 */
public record TimingPoint(Kind kind, int dim, Mask mask, int tokens, int heads, int kvHeads) {
  private static final int WINDOW = 4096;

  /** What is called. A backward pass includes its row sums, and the casts of its gradients. */
  public enum Kind {
    FORWARD,
    BACKWARD,
    /** One query over {@code tokens} cached tokens. */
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

  /** The document mask and the sliding window are both causal too. */
  public enum Mask {
    FULL,
    CAUSAL,
    DOCUMENTS,
    WINDOW
  }

  public String name() {
    return "%s d%d %s %dK %d:%d"
        .formatted(kind, dim, mask.name().toLowerCase(Locale.ROOT), tokens >> 10, heads, kvHeads);
  }

  /** Returns the problem, or with {@code small} a tiny one of the same kind for the emulator. */
  ProblemSpec problem(boolean small) {
    int length = small ? 5 * Integer.numberOfTrailingZeros(tokens) - 20 : tokens;
    ProblemSpec plain =
        small
            ? ProblemSpec.of(length, 2, heads == kvHeads ? 2 : 1, dim)
            : ProblemSpec.of(length, heads, kvHeads, dim);
    ProblemSpec masked =
        switch (mask) {
          case FULL -> plain;
          case CAUSAL -> plain.withCausalMask();
          case DOCUMENTS -> plain.withDocuments();
          case WINDOW -> plain.withWindow((small ? length / 4 : WINDOW) - 1);
        };
    return kind == Kind.DECODE ? masked.withLengths(1, length) : masked;
  }

  /** Returns attention's FLOPs in one call, or 0 if the point is not measured in FLOP/s. */
  double flops(boolean small) {
    return switch (kind) {
      case FORWARD -> problem(small).forwardFlops();
      case BACKWARD -> 2.5 * problem(small).forwardFlops();
      default -> 0;
    };
  }

  /** Returns the bytes that one call must read and write, or 0 if it is not measured in GB/s. */
  double bytes(boolean small) {
    ProblemSpec problem = problem(small);
    double tensor = 2.0 * problem.keys() * problem.kvHeads() * dim;
    return kind == Kind.DECODE || kind == Kind.COPY ? 2 * tensor : 0;
  }

  /** Returns a name that all points on the same kernel share. */
  String kernelKey() {
    return kind + " d" + dim;
  }
}
