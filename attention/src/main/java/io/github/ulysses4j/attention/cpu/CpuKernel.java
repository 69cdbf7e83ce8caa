package io.github.ulysses4j.attention.cpu;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.cpu.decode.CallDecoder;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernelSelector;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.cpu.kernels.ScalarKernels;
import io.github.ulysses4j.attention.cpu.kernels.TileSizes;
import io.github.ulysses4j.attention.cpu.scores.ScoreMatrix;
import io.github.ulysses4j.attention.cpu.scores.ScoreStrip;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.memory.Workers;
import io.github.ulysses4j.memory.cpu.Panels;
import java.util.List;
import java.util.Objects;
import java.util.function.LongConsumer;

/** FlashAttention-2 on the CPU. Cuts a validated call into work items for the device's threads. */
public final class CpuKernel implements LocalAttention {
  /**
   * Every strip packs each tile of rows that it visits, so wider strips spend less time on packing.
   * A block mask lets only some of a strip's queries use each packed tile, so the forward pass then
   * takes {@link TileSizes#WIDEST_STRIP}. The backward pass does not: wider strips cost it up to
   * 13%.
   */
  private static final int WIDE_STRIP = 1024;

  /** Narrower strips lose more time to packing than a better balance between threads gains. */
  private static final int NARROW_STRIP = 256;

  private static final int NARROWEST_STRIP = 64;
  private static final int ITEMS_PER_THREAD = 4;

  /** The fewest strips for a head's keys, so that one head can use several threads. */
  private static final int LEAST_KEY_STRIPS = 4;

  private final Device device;
  private final Workers workers;
  private final LongConsumer progress;

  /** {@link LocalAttention#on(Device, LongConsumer)} describes the arguments. */
  public CpuKernel(Device device, LongConsumer progress) {
    this.device = Objects.requireNonNull(device, "device");
    this.workers = device.workers();
    this.progress = Objects.requireNonNull(progress, "progress");
  }

  @Override
  public void forward(AttentionCall call, AttentionOutput into) {
    if (new CallDecoder(device, progress).tryForward(call, into)) {
      return;
    }
    PanelKernels kernels = kernelsFor(call);
    int width = queryStripWidth(call);
    var matrix = ScoreMatrix.ofQueries(call, workers);
    // Under a causal mask the last strips have the most work, so they start first.
    List<ScoreStrip> strips = matrix.strips(width).reversed();
    int heads = (int) call.q().size(2);
    workers.forEach(
        (long) strips.size() * heads,
        loop -> {
          var worker = new ForwardWorker(matrix, into, kernels, width, loop);
          return item ->
              progress.accept(worker.run(strips.get((int) (item / heads)), (int) (item % heads)));
        });
  }

  @Override
  public void backward(
      AttentionCall call,
      Tensor dout,
      Tensor lse,
      Tensor delta,
      Gradients into,
      boolean accumulate) {
    PanelKernels kernels = kernelsFor(call);
    int width = keyStripWidth(call);
    var matrix = ScoreMatrix.ofKeys(call, workers);
    var order = new SumOrder(matrix.strips(width), (int) call.k().size(2));
    try (var scratch = TensorArena.on(device)) {
      boolean inPlace = into.dq().dtype() == DType.F32;
      Tensor dq = inPlace ? into.dq() : scratch.allocate(DType.F32, into.dq().shape());
      if (!accumulate) {
        dq.fill(0);
        into.dbias()
            .filter(dbias -> !BiasGradient.writesEachElementOnce(call, dbias, false))
            .ifPresent(dbias -> dbias.fill(0));
      }
      var plain = Gradients.of(dq, into.dk(), into.dv());
      Gradients sums = into.dbias().map(plain::withBiasGradient).orElse(plain);
      var pass = new BackwardWorker.Pass(matrix, dout, lse, delta, sums, accumulate, order);
      workers.forEach(
          order.items(),
          loop -> {
            var worker = new BackwardWorker(pass, kernels, width, loop);
            return item -> progress.accept(worker.run((int) item));
          });
      if (!inPlace) {
        into.dq().copyFrom(dq);
      }
    }
  }

  /** A query's result is the same in any strip, so this width may depend on the thread count. */
  private int queryStripWidth(AttentionCall call) {
    long rows = call.q().size(0) * call.q().size(2);
    long threads = workers.threads();
    int widest =
        fitted(call, call.options().blockMask().isPresent() ? TileSizes.WIDEST_STRIP : WIDE_STRIP);
    for (int width = widest; width > NARROWEST_STRIP; width /= 2) {
      long wanted = width > NARROW_STRIP ? ITEMS_PER_THREAD * threads : threads;
      if (rows * Math.ceilDiv(call.q().size(1), width) >= wanted) {
        return width;
      }
    }
    return NARROWEST_STRIP;
  }

  /** dQ is summed strip by strip, so this width must not depend on the thread count. */
  private static int keyStripWidth(AttentionCall call) {
    return Math.clamp(
        Long.highestOneBit(call.k().size(1) / LEAST_KEY_STRIPS),
        TileSizes.TILE,
        fitted(call, WIDE_STRIP));
  }

  /** Narrows the strips of a head dim above 256, which would outgrow the workspace. */
  private static int fitted(AttentionCall call, int width) {
    return Math.max(call.q().size(3), call.v().size(3)) > Panels.WIDEST ? width / 4 : width;
  }

  @Override
  public void prepare(AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    double pairs = (double) layout.length() * (double) layout.keys().length();
    double rows = (double) shape.batch() * shape.heads();
    double flops = 7 * rows * pairs * (shape.dim() + shape.valueDim());
    PanelKernels kernels = PanelKernelSelector.kernelsFor(flops, options, workers);
    if (!(kernels instanceof ScalarKernels) && flops >= PassWarmup.WORTHWHILE_FLOPS) {
      PassWarmup.once(shape.dtype());
    }
  }

  private PanelKernels kernelsFor(AttentionCall call) {
    double pairs = (double) Math.max(Panels.PANEL, call.q().size(1)) * (double) call.k().size(1);
    double rows = (double) call.q().size(0) * (double) call.q().size(2);
    double dims = (double) (call.q().size(3) + call.v().size(3));
    return PanelKernelSelector.kernelsFor(3 * rows * pairs * dims, call.options(), workers);
  }

  @Override
  public String name() {
    return Panels.HAS_VECTORS ? "cpu-vector-" + Panels.LANES * Float.SIZE : "cpu-scalar";
  }
}
