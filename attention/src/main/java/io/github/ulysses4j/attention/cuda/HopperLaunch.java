package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.cuda.TensorMaps.Flat;
import io.github.ulysses4j.attention.internal.Band;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.stream.Stream;

/** The grid of a Hopper kernel, and the struct of hopper/launch.cuh. */
record HopperLaunch(HopperFamily family, AttentionParams params, KernelSettings settings) {
  private static final int BYTES = 704;
  private static final int WARP_ROWS = 16;

  /** What the heads that are in progress together may take of the 50 MiB of L2. */
  private static final long CACHED_BYTES = 32 << 20;

  private static final int BOUNDED_POLL_NANOS = 1_000;
  private static final int UNBOUNDED_POLL_NANOS = 10_000_000;

  /** About a millisecond of the GPU. Replacing every block that often costs under 1%. */
  private static final double FLOPS_OF_A_GENERATION = 5e11;

  private static final int MOST_GENERATIONS = 64;

  /** How many blocks there are, and how many strips each takes before it retires. */
  record Grid(long blocks, long stripsInABlock) {}

  /** Returns whether TMA can address the tensors of an aligned call that is not empty. */
  static boolean canAddress(AttentionParams params) {
    var call = params.call();
    AttentionParams.Backward backward = params.backward();
    return Stream.of(call.q(), call.k(), call.v(), params.out()).allMatch(TensorMaps::canDescribe)
        && (backward == null
            || (TensorMaps.canDescribe(backward.into().dq())
                && new Flat(backward.into().dq()).exists()));
  }

  /** Returns the grid for so many strips, with this many documents in a row, or 0. */
  Grid grid(long strips, int documents, int multiprocessors) {
    if (settings.blocks() > 0) {
      return new Grid(Math.min(strips, settings.blocks()), strips);
    }
    long generations =
        Math.clamp((long) (flops(documents) / FLOPS_OF_A_GENERATION), 1, MOST_GENERATIONS);
    if (settings.stripsPerBlock() == 0 && generations == 1) {
      return new Grid(Math.min(strips, multiprocessors), strips);
    }
    long each =
        settings.stripsPerBlock() > 0
            ? settings.stripsPerBlock()
            : Math.ceilDiv(strips, generations * multiprocessors);
    // A block may end with strips to spare, so every SM needs one more in reserve.
    return new Grid(Math.min(strips, Math.ceilDiv(strips, each) + multiprocessors), each);
  }

  /** Returns a rough count, as if all documents were alike and no band met an edge. */
  private double flops(int documents) {
    var call = params.call();
    Band band = Band.of(call);
    double width = (double) band.highest() - band.lowest() + 1;
    double keys = Math.min(width, (double) call.k().size(1) / Math.max(1, documents));
    return (params.backward() == null ? 4 : 10) * keys * call.q().elementCount();
  }

  KernelStruct write(CudaDevice device, long stripsInAHead, Grid grid) {
    var call = params.call();
    AttentionParams.Backward backward = params.backward();
    Pass pass = backward == null ? Pass.FORWARD : Pass.BACKWARD;
    var struct = new KernelStruct(device, BYTES);
    struct.fields.put(TensorMaps.of(device, call.q(), family.queries(pass)));
    struct.fields.put(TensorMaps.of(device, call.k(), family.keys(pass)));
    struct.fields.put(TensorMaps.of(device, call.v(), family.keys(pass)));
    if (backward == null) {
      boolean wide = params.out().dtype() == DType.F32;
      byte[] unused = new byte[TensorMaps.BYTES];
      struct.fields.put(wide ? unused : TensorMaps.of(device, params.out(), WARP_ROWS)).put(unused);
      struct.ints(0, 0, 0, 0);
    } else {
      var dq = new Flat(backward.into().dq());
      struct.fields.put(TensorMaps.of(device, params.out(), family.queries(pass)));
      struct.fields.put(TensorMaps.of(device, dq, WARP_ROWS));
      struct.ints(dq.rowsOfStep(0), dq.columnsOfStep(0), dq.rowsOfStep(2), dq.columnsOfStep(2));
    }
    struct.ints(stripsInAHead, headsAtOnce(pass), grid.stripsInABlock());
    // As an unsigned number, no count of polls exceeds -1.
    return settings.waitLimit() == 0
        ? struct.ints(-1, UNBOUNDED_POLL_NANOS)
        : struct.ints(settings.waitLimit(), BOUNDED_POLL_NANOS);
  }

  /**
   * Returns how many query heads' strips are handed out together: as many as share L2, and then
   * evened out, since a last group of few heads would end on its longest strips. Forward, the
   * strips read K and V, which a whole group of heads shares. Backward, they read Q and dO and add
   * to dQ.
   */
  private long headsAtOnce(Pass pass) {
    Tensor q = params.call().q();
    long tokenBytes = 2 * (q.size(3) + params.call().v().size(3));
    long heads = q.size(0) * q.size(2);
    if (pass == Pass.BACKWARD) {
      return cachedTogether(heads, q.size(1) * (tokenBytes + Float.BYTES * q.size(3)));
    }
    Tensor k = params.call().k();
    long kvHeads = cachedTogether(k.size(0) * k.size(2), k.size(1) * tokenBytes);
    return Math.min(kvHeads * params.call().headsPerKvHead(), heads);
  }

  private static long cachedTogether(long heads, long bytesOfAHead) {
    long rounds = Math.ceilDiv(heads, Math.max(1, CACHED_BYTES / bytesOfAHead));
    return Math.ceilDiv(heads, rounds);
  }
}
