package io.github.ulysses4j.gpucheck.timing;

import io.github.ulysses4j.gpucheck.timing.TimingPoint.Kind;
import io.github.ulysses4j.gpucheck.timing.TimingPoint.Mask;
import java.util.ArrayList;
import java.util.List;

/** The points of the published timings. Points may be added, but never dropped for being slow. */
public final class TimingGrid {
  private static final int K = 1024;

  /**
   * Query and KV heads. Under Ulysses on eight ranks, a model with 32:8 heads gives each rank 4:1.
   */
  private static final int[][] HEADS = {{16, 16}, {32, 8}, {4, 1}};

  private TimingGrid() {}

  /** Returns every point. The long ones are last, so that a run that is cut short loses few. */
  public static List<TimingPoint> all() {
    var points = new ArrayList<TimingPoint>();
    for (int tokens : List.of(K, 4 * K, 16 * K)) {
      addPoints(points, tokens);
    }
    points.add(new TimingPoint(Kind.COPY, 128, Mask.FULL, 128 * K, 16, 16));
    points.add(new TimingPoint(Kind.TRAIN, 128, Mask.CAUSAL, 16 * K, 32, 8));
    addPoints(points, 128 * K);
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

  private static void addPoints(List<TimingPoint> points, int tokens) {
    for (int dim : List.of(128, 64, 256)) {
      boolean extras = dim == 128 && tokens >= 16 * K;
      for (int[] heads : HEADS) {
        for (Mask mask : extras ? List.of(Mask.values()) : List.of(Mask.FULL, Mask.CAUSAL)) {
          points.add(new TimingPoint(Kind.FORWARD, dim, mask, tokens, heads[0], heads[1]));
          points.add(new TimingPoint(Kind.BACKWARD, dim, mask, tokens, heads[0], heads[1]));
        }
        if (extras) {
          points.add(new TimingPoint(Kind.DECODE, dim, Mask.FULL, tokens, heads[0], heads[1]));
        }
      }
    }
  }
}
