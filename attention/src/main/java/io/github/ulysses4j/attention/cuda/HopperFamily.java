package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.memory.DType;
import java.util.List;
import java.util.Map;

/**
 * The FlashAttention-3 kernels, for sm_90a. It repeats the shapes of attention_hopper_*.cu.
 *
 * @param tiling 0, or in bf16 one of the alternatives that the GPU check times
 */
record HopperFamily(DType dtype, int dim, int tiling) implements Family {
  static final int TILINGS = 3;

  private static final int SHARED_BYTES = 227 << 10;
  private static final int GROUP_ROWS = 64;
  private static final int GROUP_THREADS = 128;
  private static final int BACKWARD_KEYS = 128;

  /** Without a backward kernel, {@code backwardQueries} is 0. */
  private record Shapes(int forwardQueries, int forwardKeys, int backwardQueries) {}

  private static final Map<Integer, List<Shapes>> SHAPES_BY_DIM =
      Map.of(
          64,
              List.of(
                  new Shapes(192, 128, 128), new Shapes(128, 192, 64), new Shapes(192, 128, 128)),
          128,
              List.of(new Shapes(128, 128, 64), new Shapes(128, 176, 64), new Shapes(128, 128, 64)),
          256, List.of(new Shapes(128, 80, 0), new Shapes(128, 64, 0), new Shapes(128, 80, 0)));

  @Override
  public List<Pass> passes() {
    return shapes().backwardQueries() == 0
        ? List.of(Pass.FORWARD)
        : List.of(Pass.FORWARD, Pass.BACKWARD);
  }

  @Override
  public Block block(Pass pass) {
    int rows = pass == Pass.FORWARD ? shapes().forwardQueries() : BACKWARD_KEYS;
    return new Block(rows, (1 + rows / GROUP_ROWS) * GROUP_THREADS, SHARED_BYTES);
  }

  /** Returns how many queries one load brings. */
  int queries(Pass pass) {
    return pass == Pass.FORWARD ? shapes().forwardQueries() : shapes().backwardQueries();
  }

  int keys(Pass pass) {
    return pass == Pass.FORWARD ? shapes().forwardKeys() : BACKWARD_KEYS;
  }

  private Shapes shapes() {
    return SHAPES_BY_DIM.getOrDefault(dim, List.of()).get(tiling);
  }

  @Override
  public String toString() {
    return "hopper_" + dtype + "_" + dim + (tiling == 0 ? "" : "_t" + tiling);
  }
}
