package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.cuda.LoadedKernels.Kernel;
import io.github.ulysses4j.attention.internal.Int8Rows;
import io.github.ulysses4j.attention.internal.Int8Rows.Conversion;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;

/** Launches the kernels of attention_rows.cu. The caller has already checked the tensors. */
public final class CudaRowOps {
  private static final int PARAMS_BYTES = 160;

  private CudaRowOps() {}

  /** Merges another partial result into {@code out}, which is f32, and {@code lse}. */
  public static void merge(CudaDevice gpu, Tensor out, Tensor lse, Tensor other, Tensor otherLse) {
    KernelStruct struct =
        new KernelStruct(gpu, PARAMS_BYTES).rows(out).rows(other).rows(lse).rows(otherLse);
    launchByRows(gpu, "merge_rows", struct, out, other);
  }

  /** Writes {@code rowsum(dout * out)}. */
  public static void delta(CudaDevice gpu, Tensor delta, Tensor out, Tensor dout) {
    KernelStruct struct =
        new KernelStruct(gpu, PARAMS_BYTES).rows(out).rows(dout).rows(delta).rows(null);
    launchByRows(gpu, "delta_rows", struct, out, dout);
  }

  /**
   * Writes these rows' part of the gradient of the attention sinks. {@code sinks} may be on any
   * device.
   */
  public static void sinkGradient(
      CudaDevice gpu, Tensor dsinks, Tensor sinks, Tensor lse, Tensor delta) {
    long heads = lse.size(1);
    try (var scratch = TensorArena.on(gpu)) {
      Tensor table = scratch.allocate(DType.F32, OptionArrays.roundedBytes(heads) / Float.BYTES);
      Tensor sinksOnGpu = table.slice(0, 0, heads).copyFrom(sinks);
      var struct =
          new KernelStruct(gpu, PARAMS_BYTES).rows(byHeads(dsinks)).rows(byHeads(sinksOnGpu));
      struct.rows(lse).rows(delta).fields.putLong(lse.elementCount());
      struct.ints(lse.size(2), heads);
      struct.launch(kernel(gpu, "sink_gradient"), heads);
    }
  }

  /** Loads the kernels now, so that a later call does not wait for that. */
  static void prepare(CudaDevice gpu) {
    var _ = kernel(gpu, "delta_rows");
  }

  private static Kernel kernel(CudaDevice gpu, String name) {
    return LoadedKernels.get(gpu, "attention_rows", name);
  }

  static void quantize(CudaDevice gpu, Conversion conversion) {
    Tensor plain = conversion.plain();
    KernelStruct struct = withSizes(tensorsOf(gpu, conversion), plain, conversion.coded().codes());
    long blocks = plain.size(0) * plain.size(2);
    struct.ints(conversion.earlier());
    struct.launch(kernel(gpu, "quantize_rows"), blocks);
  }

  static void dequantize(CudaDevice gpu, Conversion conversion) {
    Tensor codes = conversion.coded().codes();
    launchByRows(gpu, "dequantize_rows", tensorsOf(gpu, conversion), conversion.plain(), codes);
  }

  private static KernelStruct tensorsOf(CudaDevice gpu, Conversion conversion) {
    Int8Rows coded = conversion.coded();
    KernelStruct struct = new KernelStruct(gpu, PARAMS_BYTES).rows(conversion.plain());
    return struct.rows(coded.codes()).rows(coded.scales()).rows(coded.grids());
  }

  private static Tensor byHeads(Tensor vector) {
    return vector.unsqueeze(0).unsqueeze(2);
  }

  private static void launchByRows(
      CudaDevice gpu, String name, KernelStruct struct, Tensor a, Tensor b) {
    Kernel kernel = kernel(gpu, name);
    long blocks = Math.ceilDiv(a.size(0) * a.size(1) * a.size(2), kernel.shape().queries());
    withSizes(struct, a, b).launch(kernel, blocks);
  }

  private static KernelStruct withSizes(KernelStruct struct, Tensor a, Tensor b) {
    struct.fields.putLong(a.size(0) * a.size(1) * a.size(2));
    return struct.ints(a.size(1), a.size(2), a.size(3), codeOf(a.dtype()), codeOf(b.dtype()));
  }

  /** Returns the {@code Element} code of element.cuh. The kernels read u8 as signed int8. */
  static int codeOf(DType dtype) {
    return List.of(DType.F32, DType.BF16, DType.F16, DType.U8).indexOf(dtype);
  }
}
