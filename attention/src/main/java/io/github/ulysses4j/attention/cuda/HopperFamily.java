package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.internal.ShippedKernels;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The FlashAttention-3 kernels, for sm_90a. The build leaves their tile shapes beside them.
 *
 * @param tiling 0, or in bf16 one of the alternatives that the GPU check times
 */
record HopperFamily(DType dtype, int dim, int tiling) implements KernelFamily {
  static final int TILINGS = 3;

  private static final int SHARED_BYTES = 227 << 10;
  private static final int GROUP_ROWS = 64;
  private static final int GROUP_THREADS = 128;
  private static final int BACKWARD_KEYS = 128;

  /** Without a backward kernel, {@code backwardQueries} is 0. */
  private record Shapes(int forwardQueries, int forwardKeys, int backwardQueries) {}

  private static final Map<HopperFamily, Shapes> SHAPES = new ConcurrentHashMap<>();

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
    return SHAPES.computeIfAbsent(this, HopperFamily::readShapes);
  }

  private Shapes readShapes() {
    Properties tiles = ShippedKernels.properties("attention_" + this + ".tiles");
    return new Shapes(
        Integer.parseInt(tiles.getProperty("forward.queries", "0")),
        Integer.parseInt(tiles.getProperty("forward.keys", "0")),
        Integer.parseInt(tiles.getProperty("backward.queries", "0")));
  }

  @Override
  public String toString() {
    return "hopper_" + dtype + "_" + dim + (tiling == 0 ? "" : "_t" + tiling);
  }
}
