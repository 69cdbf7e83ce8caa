package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.cuda.Family.Pass;
import io.github.ulysses4j.attention.internal.Checks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;

/** FlashAttention-2 on a GPU: queues the kernels of a checked call on the device's stream. */
public final class CudaKernel implements LocalAttention {
  private final CudaDevice device;
  private final Modules modules;
  private final boolean guarded;

  /** Makes the kernel. Nothing is loaded until it is needed. */
  public CudaKernel(CudaDevice device) {
    this(device, true);
  }

  private CudaKernel(CudaDevice device, boolean guarded) {
    this.device = device;
    this.modules = Modules.of(device);
    this.guarded = guarded;
  }

  @Override
  public void forward(AttentionCall call, AttentionOutput into) {
    var params = new Params(call, into.out(), into.lse(), null);
    try (var scratch = TensorArena.on(device)) {
      launch(familyFor(params), Pass.FORWARD, params, new Tables(call, scratch));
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
    boolean atomic = call.q().dtype() != DType.F32 && !call.options().isDeterministic();
    try (var scratch = TensorArena.on(device)) {
      boolean inPlace = !atomic || into.dq().dtype() == DType.F32;
      Tensor dq = inPlace ? into.dq() : scratch.allocate(DType.F32, into.dq().shape());
      var sums = Gradients.of(dq, into.dk(), into.dv());
      var params =
          new Params(call, dout, lse, new Params.Backward(delta, sums, accumulate, atomic));
      Family family = familyFor(params);
      var tables = new Tables(call, scratch);
      if (atomic && !accumulate) {
        dq.fill(0);
      }
      launch(family, Pass.BACKWARD, params, tables);
      if (!atomic) {
        launch(family, Pass.BACKWARD_QUERIES, params, tables);
      }
      if (!inPlace) {
        into.dq().copyFrom(dq);
      }
    }
  }

  private void launch(Family family, Pass pass, Params params, Tables tables) {
    Tensor own = pass == Pass.BACKWARD ? params.call().k() : params.call().q();
    Tables.Documents documents = tables.documents(pass == Pass.BACKWARD);
    Family.Block block = family.block(pass);
    long strips =
        documents.count() == 0
            ? Math.ceilDiv(own.size(1), block.rows())
            : own.size(1) / block.rows() + documents.count();
    params
        .write(device, tables, documents)
        .launch(
            modules.kernel(device, family, pass),
            strips * own.size(0) * own.size(2),
            block.threads(),
            block.sharedBytes());
  }

  private Family familyFor(Params params) {
    AttentionCall call = params.call();
    Tensor q = call.q();
    long longest = Math.max(q.size(0), Math.max(q.size(1), call.k().size(1)));
    Checks.require(
        longest <= Params.MAX_LENGTH,
        "q is %s and k is %s, but one call on a GPU takes up to %d tokens or batch rows."
            + " Use a ring, or call it on pieces.",
        q,
        call.k(),
        Params.MAX_LENGTH);
    int dim = (int) q.size(3);
    int valueDim = (int) call.v().size(3);
    return trusted(Family.of(q.dtype(), dim, valueDim, call.options(), params.isAligned(device)));
  }

  private Family trusted(Family family) {
    if (guarded) {
      Guard.once(device, family, own -> new CudaKernel(own, false));
    }
    return family;
  }

  @Override
  public void prepare(AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    boolean aligned = (shape.dim() | shape.valueDim()) % 8 == 0;
    Family family = Family.of(shape.dtype(), shape.dim(), shape.valueDim(), options, aligned);
    modules.kernel(device, trusted(family), Pass.FORWARD);
    modules.rowKernel(device, "delta_rows");
  }

  @Override
  public long[] scratchBlocks(AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    return Tables.blockBytes(device, options, shape.batch(), shape.heads());
  }

  @Override
  public String name() {
    return "cuda-sm80";
  }
}
