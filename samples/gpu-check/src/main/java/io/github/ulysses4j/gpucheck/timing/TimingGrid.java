package io.github.ulysses4j.gpucheck.timing;

import io.github.ulysses4j.gpucheck.timing.TimingPoint.Kind;
import io.github.ulysses4j.gpucheck.workload.Feature;
import io.github.ulysses4j.gpucheck.workload.MaskKind;
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntFunction;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** The points of the published timings. Points may be added, but never dropped for being slow. */
public final class TimingGrid {
  private static final int K = 1024;

  /**
   * Query and KV heads. Under Ulysses on eight ranks, a model with 32:8 heads gives each rank 4:1.
   */
  private static final int[][] HEADS = {{16, 16}, {32, 8}, {4, 1}};

  private static final List<MaskKind> BASIC_MASKS =
      Stream.of(MaskKind.values()).filter(MaskKind::isBasic).toList();

  /** Finds the names of the points whose ratio to FlexAttention is reported. */
  static final Pattern BESIDE_FLEX = Pattern.compile("^(masked|latent) ");

  private TimingGrid() {}

  /** Returns every point. The long ones are last, so that a run that is cut short loses few. */
  public static List<TimingPoint> all() {
    var points = new ArrayList<TimingPoint>();
    for (int tokens : List.of(K, 4 * K, 16 * K)) {
      addPoints(points, tokens);
    }
    addUncommonCalls(points, 4 * K, 32, 8);
    addUncommonCalls(points, 16 * K, 16, 16);
    addMasks(points);
    addLatentAttention(points);
    points.add(TimingPoint.of(Kind.COPY, 128, MaskKind.FULL, 128 * K, 16, 16));
    for (int queries : List.of(4, 16, 128)) {
      points.add(
          TimingPoint.of(Kind.DECODE, 128, MaskKind.FULL, 128 * K, 32, 8).withQueries(queries));
      points.add(
          TimingPoint.of(Kind.DECODE, 128, MaskKind.FULL, 128 * K, 4, 1).withQueries(queries));
    }
    points.add(TimingPoint.of(Kind.TRAIN, 128, MaskKind.CAUSAL, 16 * K, 32, 8));
    addPoints(points, 128 * K);
    points.add(TimingPoint.of(Kind.TRAIN, 128, MaskKind.CAUSAL, 128 * K, 32, 8));
    return points;
  }

  /**
   * Returns the 4K and 16K points and all of decoding, which are quick to time but dominated by the
   * kernel.
   */
  public static List<TimingPoint> forTuning() {
    return all().stream()
        .filter(
            point ->
                point.tokens() == 4 * K || point.tokens() == 16 * K || point.kind() == Kind.DECODE)
        .filter(point -> point.kind() != Kind.TRAIN)
        .toList();
  }

  /** Adds the causal passes at the other head dims, and with each feature. */
  private static void addUncommonCalls(
      List<TimingPoint> points, int tokens, int heads, int kvHeads) {
    for (Kind kind : List.of(Kind.FORWARD, Kind.BACKWARD)) {
      IntFunction<TimingPoint> atDim =
          dim -> TimingPoint.of(kind, dim, MaskKind.CAUSAL, tokens, heads, kvHeads);
      points.addAll(List.of(atDim.apply(96), atDim.apply(192), atDim.apply(192).withValueDim(128)));
      for (Feature feature : Feature.values()) {
        if (feature != Feature.NONE
            && feature != Feature.LATENT
            && (feature != Feature.DETERMINISTIC || kind == Kind.BACKWARD)) {
          points.add(atDim.apply(128).withFeature(feature));
        }
      }
    }
  }

  /**
   * Adds each of the other masks at one size, since FlexAttention takes seconds to compile each
   * point. With four rows even the sparsest call outlasts the host's work on the next.
   */
  private static void addMasks(List<TimingPoint> points) {
    for (MaskKind mask : MaskKind.values()) {
      int dim = mask.hasBias() ? 64 : 128; // T5's heads have 64
      for (Kind kind : List.of(Kind.FORWARD, Kind.BACKWARD)) {
        if (!mask.isBasic() && (mask != MaskKind.TRAINABLE_T5_BIAS || kind == Kind.BACKWARD)) {
          points.add(TimingPoint.of(kind, dim, mask, 8 * K, 16, 16).withBatch(4));
        }
      }
    }
    points.add(TimingPoint.of(Kind.DECODE, 128, MaskKind.LEFT_PADDED, 8 * K, 32, 8).withBatch(32));
  }

  /** Adds DeepSeek-V3's attention, whose 128 query heads give each of eight ranks 16. */
  private static void addLatentAttention(List<TimingPoint> points) {
    Stream.of(
            TimingPoint.of(Kind.FORWARD, 576, MaskKind.CAUSAL, 8 * K, 16, 1),
            TimingPoint.of(Kind.BACKWARD, 576, MaskKind.CAUSAL, 8 * K, 16, 1),
            TimingPoint.of(Kind.DECODE, 576, MaskKind.FULL, 8 * K, 16, 1).withBatch(32))
        .forEach(point -> points.add(point.withValueDim(512).withFeature(Feature.LATENT)));
  }

  private static void addPoints(List<TimingPoint> points, int tokens) {
    for (int dim : List.of(128, 64, 256)) {
      boolean extras = dim == 128 && tokens >= 16 * K;
      for (int[] heads : HEADS) {
        for (MaskKind mask : extras ? BASIC_MASKS : List.of(MaskKind.FULL, MaskKind.CAUSAL)) {
          points.add(TimingPoint.of(Kind.FORWARD, dim, mask, tokens, heads[0], heads[1]));
          points.add(TimingPoint.of(Kind.BACKWARD, dim, mask, tokens, heads[0], heads[1]));
        }
        if (extras) {
          points.add(TimingPoint.of(Kind.DECODE, dim, MaskKind.FULL, tokens, heads[0], heads[1]));
        }
      }
    }
  }
}
