package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.cuda.AttentionParams.Runs;
import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.internal.MergingAttention;
import io.github.ulysses4j.attention.mask.SequenceMask;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.function.Predicate;
import java.util.stream.LongStream;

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
    KernelFamily family = dispatcher.familyFor(params);
    long listBytes = TileLists.bytes(call, family, Pass.FORWARD, Runs.WHOLE);
    try (var scratch = TensorArena.on(device)) {
      var launcher = new PassLauncher(device, settings, family, call, listBytes, scratch);
      launcher.launch(Pass.FORWARD, launcher.withoutHoles(params));
    }
    noteThatItRan(family, call);
  }

  @Override
  public void backward(
      AttentionCall call,
      Tensor dout,
      Tensor lse,
      Tensor delta,
      Gradients into,
      boolean accumulate) {
    var given = new AttentionParams.Backward(delta, into, false, Runs.WHOLE, null, null);
    var params = new AttentionParams(call, dout, lse, accumulate, given);
    KernelFamily family = dispatcher.familyFor(params);
    var plan = BackwardPlan.of(call, family, settings, multiprocessors);
    try (var scratch = TensorArena.on(device)) {
      var launcher = new PassLauncher(device, settings, family, call, plan.listBytes(), scratch);
      plan.run(launcher, launcher.withoutHoles(params), scratch);
    }
    noteThatItRan(family, call);
  }

  private void noteThatItRan(KernelFamily family, AttentionCall call) {
    if (family.needsHopper()) {
      ranHopper = true;
    } else if (AttentionParams.hasPairs(call)) {
      ranAmpere = true;
    }
  }

  @Override
  public void prepare(AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    var mask = SequenceMask.of(options, layout.length(), layout.keys().length());
    for (KernelFamily family : dispatcher.familiesFor(shape, options, mask)) {
      var _ = family.load(device, Pass.FORWARD);
    }
    if (TileLists.areNeeded(options, mask)) {
      var _ = TileLists.maskKernel(device, "list_tiles");
    }
    if (options.bias().isPresent() && shape.hasBackward()) {
      var _ = PassLauncher.biasKernel(device, shape.dtype());
    }
    decoding.prepare(shape, layout, options);
    CudaRowOps.prepare(device);
  }

  @Override
  public long[] scratchBlocks(AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    long[] blocks = OptionArrays.blockBytes(device, options, layout, shape.heads());
    return decoding.withScratch(blocks, shape, layout, options);
  }

  @Override
  public long[] mergeScratchBlocks(AttentionCall call) {
    return decoding.includes(call)
        ? ContiguousDecoding.partialBytes(call)
        : forwardScratchBlocks(call);
  }

  @Override
  public long[] forwardScratchBlocks(AttentionCall call) {
    KernelFamily family = dispatcher.likelyFamilyFor(call, Pass.FORWARD);
    long listBytes = TileLists.bytes(call, family, Pass.FORWARD, Runs.WHOLE);
    return withMaskBlocks(LongStream.of(listBytes), call, false);
  }

  @Override
  public long[] backwardScratchBlocks(AttentionCall call, Gradients into) {
    KernelFamily family = dispatcher.likelyFamilyFor(call, Pass.BACKWARD);
    var plan = BackwardPlan.of(call, family, settings, multiprocessors);
    return withMaskBlocks(plan.scratchBlocks(into), call, true);
  }

  private long[] withMaskBlocks(LongStream blocks, AttentionCall call, boolean backward) {
    return LongStream.concat(blocks, PassLauncher.blockBytes(device, call, backward))
        .filter(bytes -> bytes > 0)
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
