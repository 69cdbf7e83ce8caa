package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;

/**
 * Sizes the grid of a Hopper kernel, and writes the struct {@code LaunchParams} of
 * hopper/launch.cuh.
 *
 * @param cluster the blocks that work on each strip together
 */
record HopperLaunch(AttentionParams params, KernelSettings settings, int cluster) {
  private static final int BYTES = 576;
  private static final int WARP_ROWS = 16;

  /** How much of the 50 MiB L2 cache the heads that run at the same time may fill. */
  private static final long CACHED_BYTES = 32 << 20;

  private static final int BOUNDED_POLL_NANOS = 1_000;
  private static final int UNBOUNDED_POLL_NANOS = 10_000_000;

  /**
   * A generation is one block on every SM. Blocks retire (exit) after about a millisecond of work,
   * so that NCCL's kernels can get an SM. Replacing them that often costs an estimated 1% or less.
   */
  private static final double FLOPS_PER_GENERATION = 5e11;

  private static final int MOST_GENERATIONS = 64;

  /**
   * How many blocks, or clusters of blocks, there are, and how many strips each takes before it
   * retires.
   */
  record Grid(long blocks, long stripsPerBlock) {}

  /**
   * Returns the grid for this many strips. {@code segments} is the number in a batch row, or 0 if
   * the band is the only mask.
   */
  Grid grid(long strips, int segments, int multiprocessors) {
    int resident = multiprocessors / cluster;
    if (settings.blocks() > 0) {
      return new Grid(Math.clamp(settings.blocks() / cluster, 1, strips), strips);
    }
    long generations =
        Math.clamp((long) (flops(segments) / FLOPS_PER_GENERATION), 1, MOST_GENERATIONS);
    if (settings.stripsPerBlock() == 0 && generations == 1) {
      return new Grid(Math.min(strips, resident), strips);
    }
    long quota =
        settings.stripsPerBlock() > 0
            ? settings.stripsPerBlock()
            : Math.ceilDiv(strips, generations * resident);
    // The last block on an SM may retire before it has used its quota, so add a spare block for
    // each SM.
    return new Grid(Math.min(strips, Math.ceilDiv(strips, quota) + resident), quota);
  }

  /**
   * Estimates the launch's FLOPs, as if all segments had one length and every query saw as many
   * keys as the middle one.
   */
  private double flops(int segments) {
    var call = params.call();
    Band band = Band.narrowestOf(call);
    long middle = call.q().size(1) / 2;
    long all = call.k().size(1);
    long seen = Math.clamp(band.end(middle + 1), 0, all) - Math.clamp(band.start(middle), 0, all);
    double keys = Math.min((double) seen, (double) all / Math.max(1, segments));
    return (params.backward() == null ? 4 : 10) * keys * call.q().elementCount();
  }

  KernelStruct write(CudaDevice device, LaunchShape shape, long stripsPerHead, Grid grid) {
    Qkv inputs = params.inputs();
    Pass pass = params.backward() == null ? Pass.FORWARD : Pass.BACKWARD;
    int queries = shape.queries() / cluster;
    int outRows = pass == Pass.FORWARD ? WARP_ROWS : queries;
    var struct = new KernelStruct(device, BYTES);
    struct
        .fields
        .put(TensorMaps.of(device, inputs.q(), queries, shape.value("qpanel")))
        .put(TensorMaps.of(device, inputs.k(), shape.keys(), shape.value("kpanel")))
        .put(TensorMaps.of(device, inputs.v(), shape.keys(), shape.value("vpanel")))
        .put(
            params.out().dtype() == DType.F32
                ? new byte[TensorMaps.BYTES]
                : TensorMaps.of(device, params.out(), outRows, shape.value("outpanel")));
    writeScratch(struct);
    struct.ints(stripsPerHead, headsAtOnce(pass), grid.stripsPerBlock());
    // The kernel reads -1 as the largest unsigned number, which no count of polls exceeds.
    return settings.waitLimit() == 0
        ? struct.ints(-1, UNBOUNDED_POLL_NANOS)
        : struct.ints(settings.waitLimit(), BOUNDED_POLL_NANOS);
  }

  /** Writes the struct for a kernel that only reads the sums of dQ. */
  KernelStruct writeSumsAlone(CudaDevice device) {
    var struct = new KernelStruct(device, BYTES);
    struct.fields.position(4 * TensorMaps.BYTES);
    writeScratch(struct);
    return struct;
  }

  private void writeScratch(KernelStruct struct) {
    AttentionParams.Backward backward = params.backward();
    struct.pointer(backward == null ? null : backward.querySums());
    struct.pointer(backward == null ? null : backward.progress());
  }

  /**
   * Returns how many query heads the scheduler interleaves: as many as fit the L2 cache together.
   * The groups are then made equal, because a small last group would start its longest strips too
   * late. In the forward pass the cached data is K and V, which the heads of a GQA group share. In
   * the backward pass it is Q, dO and dQ.
   */
  private long headsAtOnce(Pass pass) {
    Tensor q = params.call().q();
    long tokenBytes = 2 * (q.size(3) + params.call().v().size(3));
    long heads = q.size(0) * q.size(2);
    if (pass == Pass.BACKWARD) {
      AttentionOptions options = params.call().options();
      if (options.hasDeterministicBackward() && TileLists.areNeeded(params.call())) {
        // The strips of a head take turns even where they share no tile. Those of a sparse mask are
        // short, so only other heads can keep the SMs busy.
        return heads;
      }
      return cachedTogether(heads, q.size(1) * (tokenBytes + Float.BYTES * q.size(3)));
    }
    Tensor k = params.call().k();
    long kvHeads = cachedTogether(k.size(0) * k.size(2), k.size(1) * tokenBytes);
    return Math.min(kvHeads * params.call().headsPerKvHead(), heads);
  }

  private static long cachedTogether(long heads, long bytesPerHead) {
    long rounds = Math.ceilDiv(heads, Math.max(1, CACHED_BYTES / bytesPerHead));
    return Math.ceilDiv(heads, rounds);
  }
}
