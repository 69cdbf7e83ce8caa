package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.internal.Int8Rows;
import io.github.ulysses4j.attention.internal.Int8Rows.Conversion;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;

/** Queues the kernels of attention_rows.cu, on checked tensors. */
public final class CudaRowOps {
  private static final int BYTES = 160;
  private static final int THREADS = 256;
  private static final int ROWS_PER_BLOCK = 8;

  private CudaRowOps() {}

  /** Merges a partial result into an f32 one. */
  public static void merge(CudaDevice gpu, Tensor out, Tensor lse, Tensor other, Tensor otherLse) {
    KernelStruct struct = new KernelStruct(gpu, BYTES).rows(out).rows(other).rows(lse).rows(otherLse);
    byRows(gpu, "merge_rows", struct, out, other);
  }

  /** Writes {@code rowsum(dout * out)}. */
  public static void delta(CudaDevice gpu, Tensor delta, Tensor out, Tensor dout) {
    KernelStruct struct = new KernelStruct(gpu, BYTES).rows(out).rows(dout).rows(delta).rows(null);
    byRows(gpu, "delta_rows", struct, out, dout);
  }

  /** Writes what these rows add to the gradient of the sinks, which may be on any device. */
  public static void sinkGradient(
      CudaDevice gpu, Tensor dsinks, Tensor sinks, Tensor lse, Tensor delta) {
    long heads = lse.size(1);
    try (var scratch = TensorArena.on(gpu)) {
      Tensor table = scratch.allocate(DType.F32, OptionArrays.roundedBytes(heads) / Float.BYTES);
      Tensor here = table.slice(0, 0, heads).copyFrom(sinks);
      var struct = new KernelStruct(gpu, BYTES).rows(byHeads(dsinks)).rows(byHeads(here));
      struct.rows(lse).rows(delta).fields.putLong(lse.elementCount());
      struct.ints(lse.size(2), heads);
      struct.launch(LoadedKernels.of(gpu).rowKernel(gpu, "sink_gradient"), heads, THREADS, 0);
    }
  }

  static void quantize(CudaDevice gpu, Conversion conversion) {
    Tensor plain = conversion.plain();
    KernelStruct struct = withSizes(tensorsOf(gpu, conversion), plain, conversion.coded().codes());
    long blocks = plain.size(0) * plain.size(2);
    struct.ints(conversion.earlier());
    struct.launch(LoadedKernels.of(gpu).rowKernel(gpu, "quantize_rows"), blocks, THREADS, 0);
  }

  static void dequantize(CudaDevice gpu, Conversion conversion) {
    Tensor codes = conversion.coded().codes();
    byRows(gpu, "dequantize_rows", tensorsOf(gpu, conversion), conversion.plain(), codes);
  }

  private static KernelStruct tensorsOf(CudaDevice gpu, Conversion conversion) {
    Int8Rows coded = conversion.coded();
    KernelStruct struct = new KernelStruct(gpu, BYTES).rows(conversion.plain());
    return struct.rows(coded.codes()).rows(coded.scales()).rows(coded.grids());
  }

  private static Tensor byHeads(Tensor vector) {
    return vector.unsqueeze(0).unsqueeze(2);
  }

  private static void byRows(CudaDevice gpu, String name, KernelStruct struct, Tensor a, Tensor b) {
    long blocks = Math.ceilDiv(a.size(0) * a.size(1) * a.size(2), ROWS_PER_BLOCK);
    withSizes(struct, a, b).launch(LoadedKernels.of(gpu).rowKernel(gpu, name), blocks, THREADS, 0);
  }

  private static KernelStruct withSizes(KernelStruct struct, Tensor a, Tensor b) {
    struct.fields.putLong(a.size(0) * a.size(1) * a.size(2));
    return struct.ints(a.size(1), a.size(2), a.size(3), codeOf(a.dtype()), codeOf(b.dtype()));
  }

  /** Returns an {@code Element}. The kernels take u8 as signed. */
  static int codeOf(DType dtype) {
    return List.of(DType.F32, DType.BF16, DType.F16, DType.U8).indexOf(dtype);
  }
}
