package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.cuda.LoadedKernels.Kernel;
import io.github.ulysses4j.attention.cuda.OptionArrays.Segments;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** Launches one family's kernels for one call, and holds the scratch that those launches share. */
final class PassLauncher {
  private static final int TERM_BYTES = 48;

  private final CudaDevice device;
  private final KernelSettings settings;
  private final KernelFamily family;
  private final OptionArrays arrays;
  private final DenseArrays dense;
  private final TensorArena scratch;
  private final @Nullable Tensor listMemory;

  /** {@code listBytes} must cover the {@link TileLists} of every launch. */
  PassLauncher(
      CudaDevice device,
      KernelSettings settings,
      KernelFamily family,
      AttentionCall call,
      long listBytes,
      TensorArena scratch) {
    this.device = device;
    this.settings = settings;
    this.family = family;
    this.scratch = scratch;
    arrays = new OptionArrays(call, scratch);
    dense = new DenseArrays(device, call, scratch);
    listMemory = listBytes == 0 ? null : scratch.allocate(DType.U8, listBytes);
  }

  /** Returns the size of each allocation for a call's dense tensors and holes. Some may be 0. */
  static LongStream blockBytes(CudaDevice device, AttentionCall call, boolean backward) {
    return LongStream.concat(
        DenseArrays.blockBytes(device, call), HoleFreeCopies.blockBytes(call, backward));
  }

  /** Returns the parameters that {@link #launch} needs. Call it once. */
  AttentionParams withoutHoles(AttentionParams params) {
    return new HoleFreeCopies(device, arrays, scratch).of(params);
  }

  void launch(Pass pass, AttentionParams params) {
    AttentionCall call = params.call();
    AttentionParams.Backward backward = params.backward();
    Kernel kernel = family.load(device, pass);
    Segments segments = arrays.segments(pass == Pass.BACKWARD);
    var strips = new Strips(call, family, pass, segments.count(), params.runs());
    boolean byKvHeads = pass == Pass.BACKWARD && backward != null && !backward.atomic();
    long count = strips.perHead() * call.q().size(0) * (byKvHeads ? call.k() : call.q()).size(2);
    KernelStruct.requireGridFits(kernel, count);
    TileLists lists = listMemory == null ? null : TileLists.of(strips);
    KernelStruct struct = params.write(device, arrays, segments, dense, lists, listMemory);
    if (lists != null) {
      lists.write(device, struct);
    }
    if (family instanceof HopperFamily) {
      var launch = new HopperLaunch(params, settings, kernel.shape().value("cluster"));
      HopperLaunch.Grid grid = launch.grid(count, segments.count(), device.gpu().multiprocessors());
      struct.launch(
          kernel,
          grid.blocks() * launch.cluster(),
          launch.write(device, kernel.shape(), strips.perHead(), grid));
    } else {
      struct.launch(kernel, count);
    }
  }

  /** Adds the call's share to the gradient of the whole bias. It must run while dO is intact. */
  void addBiasGradient(AttentionParams params, Tensor dbias) {
    AttentionCall call = params.call();
    if (!AttentionParams.hasPairs(call)) {
      return;
    }
    Tensor part = DenseArrays.partOf(dbias, call);
    Kernel kernel = biasKernel(device, call.q().dtype());
    long tiles =
        Math.ceilDiv(part.size(2), kernel.shape().queries())
            * Math.ceilDiv(part.size(3), kernel.shape().keys());
    params
        .write(device, arrays, arrays.segments(false), dense, null, null)
        .launch(
            kernel,
            part.size(0) * part.size(1) * tiles,
            new KernelStruct(device, TERM_BYTES).term(part));
  }

  static Kernel biasKernel(CudaDevice device, DType dtype) {
    return LoadedKernels.get(device, "attention_bias", "bias_gradient_" + dtype);
  }

  /** Turns the sums of a Hopper backward pass into dQ. */
  void writeQueryGradient(AttentionParams params) {
    var strips = new Strips(params.call(), family, Pass.WRITE_DQ, 0, AttentionParams.Runs.WHOLE);
    Tensor q = params.call().q();
    params
        .write(device, arrays, Segments.NONE, dense, null, null)
        .launch(
            family.load(device, Pass.WRITE_DQ),
            strips.perHead() * q.size(0) * q.size(2),
            new HopperLaunch(params, settings, 1).writeSumsAlone(device));
  }
}
