package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.cuda.AttentionParams.Runs;
import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.cuda.LoadedKernels.Kernel;
import io.github.ulysses4j.attention.internal.BackwardItems;
import io.github.ulysses4j.attention.internal.MergingAttention;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.function.BiFunction;
import java.util.function.Predicate;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * FlashAttention on a GPU. It launches kernels on the device's stream, for calls that have already
 * been checked.
 */
public final class CudaKernel implements MergingAttention {
  private final CudaDevice device;
  private final KernelSettings settings;
  private final KernelDispatcher dispatcher;
  private final ContiguousDecoding decoding;
  private final int multiprocessors;
  private volatile boolean ranAmpere;
  private volatile boolean ranHopper;

  /** Reads the system properties that choose the kernels. It loads no kernel yet. */
  public CudaKernel(CudaDevice device) {
    this(device, KernelSettings.fromProperties());
  }

  private CudaKernel(CudaDevice device, KernelSettings settings) {
    this(device, settings, family -> KernelSelfTest.passes(device, family, settings));
  }

  CudaKernel(CudaDevice device, KernelSettings settings, Predicate<KernelFamily> passesSelfTest) {
    this.device = device;
    this.settings = settings;
    dispatcher = new KernelDispatcher(device, settings, passesSelfTest);
    decoding = new ContiguousDecoding(device, settings);
    multiprocessors = device.gpu().multiprocessors();
  }

  @Override
  public void forward(AttentionCall call, AttentionOutput into) {
    forward(call, into, false);
  }

  @Override
  public void forwardAndMerge(AttentionCall call, AttentionOutput merged) {
    forward(call, merged, true);
  }

  private void forward(AttentionCall call, AttentionOutput into, boolean merges) {
    if (decoding.includes(call)) {
      decoding.forward(call, into, merges);
      ranAmpere = true;
      return;
    }
    var params = new AttentionParams(call, into.out(), into.lse(), merges, null);
    try (var scratch = TensorArena.on(device)) {
      launch(dispatcher.familyFor(params), Pass.FORWARD, params, new OptionArrays(call, scratch));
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
    boolean sharedKeys = items.shareKeys();
    try (var scratch = TensorArena.on(device)) {
      var sums =
          Gradients.of(
              atomic ? f32Sums(into.dq(), scratch) : into.dq(),
              sharedKeys ? f32Sums(into.dk(), scratch) : into.dk(),
              sharedKeys ? f32Sums(into.dv(), scratch) : into.dv());
      BiFunction<Boolean, Runs, AttentionParams> paramsOf =
          (adds, runs) ->
              new AttentionParams(
                  call, dout, lse, adds, new AttentionParams.Backward(delta, sums, atomic, runs));
      AttentionParams whole = paramsOf.apply(accumulate, Runs.WHOLE);
      KernelFamily family = dispatcher.familyFor(whole);
      var arrays = new OptionArrays(call, scratch);
      if (!accumulate && atomic) {
        sums.dq().fill(0);
      }
      if (!accumulate && sharedKeys) {
        sums.dk().fill(0);
        sums.dv().fill(0);
      }
      // Without atomics, each run gets its own launch, so that the sums have a fixed order.
      long runsAtOnce = atomic ? items.runs() : 1;
      for (long first = 0; first < items.runs(); first += runsAtOnce) {
        var runs = new Runs(items.runLength(), first, runsAtOnce);
        launch(family, Pass.BACKWARD, paramsOf.apply(accumulate || sharedKeys, runs), arrays);
      }
      if (!atomic) {
        launch(family, Pass.BACKWARD_QUERIES, whole, arrays);
      }
      castBack(into.dq(), sums.dq());
      castBack(into.dk(), sums.dk());
      castBack(into.dv(), sums.dv());
    }
  }

  private BackwardItems itemsOf(AttentionCall call) {
    BackwardItems items = BackwardItems.of(call, multiprocessors);
    return settings.queriesPerItem() == 0 ? items : items.withRunLength(settings.queriesPerItem());
  }

  /** Returns the gradient itself if it is f32, and otherwise an f32 scratch tensor to sum it in. */
  private static Tensor f32Sums(Tensor gradient, TensorArena scratch) {
    return gradient.dtype() == DType.F32 ? gradient : scratch.allocate(DType.F32, gradient.shape());
  }

  private static void castBack(Tensor gradient, Tensor sums) {
    if (gradient.dtype() != sums.dtype()) {
      gradient.copyFrom(sums);
    }
  }

  private void launch(KernelFamily family, Pass pass, AttentionParams params, OptionArrays arrays) {
    try (var scratch = TensorArena.on(device)) {
      long bytes = TileLists.bytes(params.call(), family, pass, params.runs());
      launch(family, pass, params, arrays, bytes == 0 ? null : scratch.allocate(DType.U8, bytes));
    }
  }

  private void launch(
      KernelFamily family,
      Pass pass,
      AttentionParams params,
      OptionArrays arrays,
      @Nullable Tensor listMemory) {
    Tensor own = pass == Pass.BACKWARD ? params.call().k() : params.call().q();
    OptionArrays.Documents documents = arrays.documents(pass == Pass.BACKWARD);
    Kernel kernel = family.load(device, pass);
    var cut = new Strips(params.call(), family, pass, documents.count(), params.runs());
    long strips = cut.perHead();
    boolean byQueryHeads = params.backward() != null && params.backward().atomic();
    long blocks = strips * own.size(0) * (byQueryHeads ? params.call().q() : own).size(2);
    var lists = TileLists.of(cut, listMemory);
    KernelStruct struct = params.write(device, arrays, documents, lists);
    lists.write(device, struct);
    if (family instanceof HopperFamily) {
      KernelStruct.requireGridFits(kernel, blocks);
      var launch = new HopperLaunch(params, settings);
      HopperLaunch.Grid grid = launch.grid(blocks, documents.count(), multiprocessors);
      struct.launch(kernel, grid.blocks(), launch.write(device, kernel.shape(), strips, grid));
      ranHopper = true;
    } else {
      struct.launch(kernel, blocks);
      if (params.call().q().elementCount() > 0 && params.call().k().elementCount() > 0) {
        ranAmpere = true;
      }
    }
  }

  @Override
  public void prepare(AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    for (KernelFamily family : dispatcher.familiesFor(shape, options)) {
      var _ = family.load(device, Pass.FORWARD);
    }
    decoding.prepare(shape, layout, options);
    CudaRowOps.prepare(device);
  }

  @Override
  public long[] scratchBlocks(AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    long[] blocks = OptionArrays.blockBytes(device, options, shape.batch(), shape.heads());
    return decoding.withScratch(blocks, shape, layout, options);
  }

  @Override
  public long[] forwardScratchBlocks(AttentionCall call, boolean merges) {
    if (decoding.includes(call)) {
      return merges ? ContiguousDecoding.partialBytes(call) : new long[0];
    }
    var family =
        AmpereFamily.of(
            call.q().dtype(), (int) call.q().size(3), (int) call.v().size(3), call.options(), true);
    return LongStream.of(TileLists.bytes(call, family, Pass.FORWARD, Runs.WHOLE))
        .filter(bytes -> bytes > 0)
        .toArray();
  }

  @Override
  public long[] backwardScratchBlocks(AttentionCall call, Gradients into) {
    // This ignores the lengths of the documents, since they change with every batch.
    BackwardItems items = itemsOf(call);
    return Stream.concat(
            items.isAtomic() ? Stream.of(into.dq()) : Stream.empty(),
            items.shareKeys() ? Stream.of(into.dk(), into.dv()) : Stream.empty())
        .filter(gradient -> gradient.dtype() != DType.F32)
        .mapToLong(gradient -> gradient.elementCount() * Float.BYTES)
        .toArray();
  }

  /** Names the kernels that have run. Before the first call, it names the preferred ones. */
  @Override
  public String name() {
    if (ranHopper && ranAmpere) {
      return "cuda-sm90+sm80";
    }
    return ranHopper || (!ranAmpere && dispatcher.prefersHopper()) ? "cuda-sm90" : "cuda-sm80";
  }
}
