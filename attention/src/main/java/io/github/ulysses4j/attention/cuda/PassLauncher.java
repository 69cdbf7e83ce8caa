package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.cuda.KernelFamily.Pass;
import io.github.ulysses4j.attention.cuda.LoadedKernels.Kernel;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import org.jspecify.annotations.Nullable;

/** Launches one family's kernels for one call, and holds the scratch that those launches share. */
final class PassLauncher {
  private final CudaDevice device;
  private final KernelSettings settings;
  private final KernelFamily family;
  private final OptionArrays arrays;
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
    arrays = new OptionArrays(call, scratch);
    listMemory = listBytes == 0 ? null : scratch.allocate(DType.U8, listBytes);
  }

  void launch(Pass pass, AttentionParams params) {
    AttentionCall call = params.call();
    AttentionParams.Backward backward = params.backward();
    Kernel kernel = family.load(device, pass);
    OptionArrays.Documents documents = arrays.documents(pass == Pass.BACKWARD);
    var strips = new Strips(call, family, pass, documents.count(), params.runs());
    boolean byKvHeads = pass == Pass.BACKWARD && backward != null && !backward.atomic();
    long count = strips.perHead() * call.q().size(0) * (byKvHeads ? call.k() : call.q()).size(2);
    KernelStruct.requireGridFits(kernel, count);
    TileLists lists = listMemory == null ? null : TileLists.of(strips);
    KernelStruct struct = params.write(device, arrays, documents, lists, listMemory);
    if (lists != null) {
      lists.write(device, struct);
    }
    if (family instanceof HopperFamily) {
      var launch = new HopperLaunch(params, settings, kernel.shape().value("cluster"));
      HopperLaunch.Grid grid =
          launch.grid(count, documents.count(), device.gpu().multiprocessors());
      struct.launch(
          kernel,
          grid.blocks() * launch.cluster(),
          launch.write(device, kernel.shape(), strips.perHead(), grid));
    } else {
      struct.launch(kernel, count);
    }
  }

  /** Turns the sums of a Hopper backward pass into dQ. */
  void writeQueryGradient(AttentionParams params) {
    var strips = new Strips(params.call(), family, Pass.WRITE_DQ, 0, AttentionParams.Runs.WHOLE);
    Tensor q = params.call().q();
    params
        .write(device, arrays, OptionArrays.Documents.NONE, null, null)
        .launch(
            family.load(device, Pass.WRITE_DQ),
            strips.perHead() * q.size(0) * q.size(2),
            new HopperLaunch(params, settings, 1).writeSumsAlone(device));
  }
}
