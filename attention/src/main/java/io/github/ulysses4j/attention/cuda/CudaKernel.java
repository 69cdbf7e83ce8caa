package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.cuda.AttentionParams.Runs;
import io.github.ulysses4j.attention.internal.BackwardItems;
import io.github.ulysses4j.bindings.cuda.CudaFunction;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.function.BiFunction;
import java.util.function.Predicate;
import java.util.stream.Stream;

/** FlashAttention on a GPU: queues the kernels of a checked call on the device's stream. */
public final class CudaKernel implements LocalAttention {
  private final CudaDevice device;
  private final LoadedKernels modules;
  private final KernelSettings settings;
  private final KernelDispatcher dispatch;
  private final int multiprocessors;
  private volatile boolean ranAmpere;
  private volatile boolean ranHopper;

  /** Makes the kernel, by the system properties as they are now. It loads nothing yet. */
  public CudaKernel(CudaDevice device) {
    this(device, KernelSettings.fromProperties());
  }

  private CudaKernel(CudaDevice device, KernelSettings settings) {
    this(device, settings, family -> KernelSelfTest.trusts(device, family, settings));
  }

  CudaKernel(CudaDevice device, KernelSettings settings, Predicate<KernelFamily> trusted) {
    this.device = device;
    this.modules = LoadedKernels.of(device);
    this.settings = settings;
    dispatch = new KernelDispatcher(device, settings, trusted);
    multiprocessors = device.gpu().multiprocessors();
  }

  @Override
  public void forward(AttentionCall call, AttentionOutput into) {
    var params = new AttentionParams(call, into.out(), into.lse(), null);
    try (var scratch = TensorArena.on(device)) {
      launch(dispatch.familyFor(params), Pass.FORWARD, params, new OptionArrays(call, scratch));
    }
  }

  @Override
  public void backward(
      AttentionCall call,
      Tensor dout,
      Tensor lse,
      Tensor delta,
      Gradients into,
      boolean accumulate) {
    BackwardItems items = itemsOf(call).within(OptionArrays.longestDocument(call));
    boolean atomic = items.isAtomic();
    boolean shared = items.shareKeys();
    try (var scratch = TensorArena.on(device)) {
      var sums =
          Gradients.of(
              atomic ? wide(into.dq(), scratch) : into.dq(),
              shared ? wide(into.dk(), scratch) : into.dk(),
              shared ? wide(into.dv(), scratch) : into.dv());
      BiFunction<Boolean, Runs, AttentionParams> paramsOf =
          (adds, runs) ->
              new AttentionParams(call, dout, lse, new AttentionParams.Backward(delta, sums, adds, atomic, runs));
      AttentionParams whole = paramsOf.apply(accumulate, Runs.WHOLE);
      KernelFamily family = dispatch.familyFor(whole);
      var tables = new OptionArrays(call, scratch);
      if (!accumulate && atomic) {
        sums.dq().fill(0);
      }
      if (!accumulate && shared) {
        sums.dk().fill(0);
        sums.dv().fill(0);
      }
      // Without atomics each run has a launch of its own, so the stream fixes the order of the
      // sums.
      long runsAtOnce = atomic ? items.runs() : 1;
      for (long first = 0; first < items.runs(); first += runsAtOnce) {
        var runs = new Runs(items.runLength(), first, runsAtOnce);
        launch(family, Pass.BACKWARD, paramsOf.apply(accumulate || shared, runs), tables);
      }
      if (!atomic) {
        launch(family, Pass.BACKWARD_QUERIES, whole, tables);
      }
      narrow(into.dq(), sums.dq());
      narrow(into.dk(), sums.dk());
      narrow(into.dv(), sums.dv());
    }
  }

  private BackwardItems itemsOf(AttentionCall call) {
    BackwardItems items = BackwardItems.of(call, multiprocessors);
    return settings.queriesPerItem() == 0 ? items : items.withRunLength(settings.queriesPerItem());
  }

  /** Returns a gradient itself if it is f32, and otherwise f32 scratch to sum it in. */
  private static Tensor wide(Tensor gradient, TensorArena scratch) {
    return gradient.dtype() == DType.F32 ? gradient : scratch.allocate(DType.F32, gradient.shape());
  }

  private static void narrow(Tensor gradient, Tensor sums) {
    if (gradient.dtype() != sums.dtype()) {
      gradient.copyFrom(sums);
    }
  }

  private void launch(KernelFamily family, Pass pass, AttentionParams params, OptionArrays tables) {
    Tensor own = pass == Pass.BACKWARD ? params.call().k() : params.call().q();
    OptionArrays.Documents documents = tables.documents(pass == Pass.BACKWARD);
    KernelFamily.Block block = family.block(pass);
    long stripsOfARun =
        documents.count() == 0
            ? Math.ceilDiv(own.size(1), block.rows())
            : own.size(1) / block.rows() + documents.count();
    long strips = stripsOfARun * params.runs().count();
    boolean byQueryHeads = params.backward() != null && params.backward().atomic();
    long blocks = strips * own.size(0) * (byQueryHeads ? params.call().q() : own).size(2);
    KernelStruct struct = params.write(device, tables, documents);
    CudaFunction kernel = modules.kernel(device, family, pass);
    if (family instanceof HopperFamily hopper) {
      KernelStruct.requireCountable(kernel, blocks);
      var launch = new HopperLaunch(hopper, params, settings);
      HopperLaunch.Grid grid = launch.grid(blocks, documents.count(), multiprocessors);
      KernelStruct more = launch.write(device, strips, grid);
      struct.launch(kernel, grid.blocks(), block.threads(), block.sharedBytes(), more);
      ranHopper = true;
    } else {
      struct.launch(kernel, blocks, block.threads(), block.sharedBytes());
      if (params.call().q().elementCount() > 0 && params.call().k().elementCount() > 0) {
        ranAmpere = true;
      }
    }
  }

  @Override
  public void prepare(AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    for (KernelFamily family : dispatch.familiesFor(shape, options)) {
      modules.kernel(device, family, Pass.FORWARD);
    }
    modules.rowKernel(device, "delta_rows");
  }

  @Override
  public long[] scratchBlocks(AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    return OptionArrays.blockBytes(device, options, shape.batch(), shape.heads());
  }

  @Override
  public long[] backwardScratchBlocks(AttentionCall call, Gradients into) {
    BackwardItems items = itemsOf(call); // for any documents, since they change with every batch
    return Stream.concat(
            items.isAtomic() ? Stream.of(into.dq()) : Stream.empty(),
            items.shareKeys() ? Stream.of(into.dk(), into.dv()) : Stream.empty())
        .filter(gradient -> gradient.dtype() != DType.F32)
        .mapToLong(gradient -> gradient.elementCount() * Float.BYTES)
        .toArray();
  }

  /** Names the kernels that have run, or before any has, those that it prefers. */
  @Override
  public String name() {
    if (ranHopper && ranAmpere) {
      return "cuda-sm90+sm80";
    }
    return ranHopper || (!ranAmpere && dispatch.prefersHopper()) ? "cuda-sm90" : "cuda-sm80";
  }
}
