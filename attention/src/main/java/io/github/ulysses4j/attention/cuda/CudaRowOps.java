package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.cuda.LoadedKernels.Kernel;
import io.github.ulysses4j.attention.internal.Int8Rows;
import io.github.ulysses4j.attention.internal.Int8Rows.Conversion;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.function.ToLongBiFunction;

/** Launches the kernels of attention_rows.cu. The caller has already checked the tensors. */
public final class CudaRowOps {
  private static final int PARAMS_BYTES = 160;
  private static final int CONVERSIONS_PER_LAUNCH = 24;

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

  /** Subtracts dlse from delta, in the rows whose lse is not −∞. */
  public static void subtractLseGradient(CudaDevice gpu, Tensor delta, Tensor lse, Tensor dlse) {
    Kernel kernel = kernel(gpu, "subtract_lse_gradient");
    var struct = new KernelStruct(gpu, PARAMS_BYTES).rows(delta).rows(lse).rows(dlse).rows(null);
    withSizesOfStatistics(struct, delta)
        .launch(kernel, Math.ceilDiv(delta.elementCount(), kernel.shape().queries()));
  }

  /**
   * Writes these rows' part of the gradient of the attention sinks. {@code sinks} may be on any
   * device. Several blocks share a head, so that few heads fill a GPU, and a second kernel adds up
   * their sums.
   */
  public static void sinkGradient(
      CudaDevice gpu, Tensor dsinks, Tensor sinks, Tensor lse, Tensor delta) {
    long heads = lse.size(1);
    if (heads == 0) {
      return;
    }
    Kernel ofParts = kernel(gpu, "sink_gradient_parts");
    long words = OptionArrays.roundedBytes(2 * heads) / Float.BYTES;
    long tiles = lse.size(0) * Math.ceilDiv(lse.size(2), ofParts.shape().queries());
    long count = Math.clamp(tiles, 1, words / heads - 1);
    try (var scratch = TensorArena.on(gpu)) {
      Tensor table = scratch.allocate(DType.F32, words);
      Tensor sinksOnGpu = table.slice(0, 0, heads).copyFrom(sinks);
      Tensor parts = table.slice(0, heads, heads * count).reshape(1, heads, count);
      var first = new KernelStruct(gpu, PARAMS_BYTES).rows(parts).rows(byHeads(sinksOnGpu));
      withSizesOfStatistics(first.rows(lse).rows(delta), lse).launch(ofParts, heads * count);
      var second = new KernelStruct(gpu, PARAMS_BYTES).rows(byHeads(dsinks)).rows(parts);
      withSizesOfStatistics(second.rows(null).rows(null), parts)
          .launch(kernel(gpu, "sink_gradient"), heads);
    }
  }

  /** Loads the kernels now, so that a later call does not wait for that. */
  static void prepare(CudaDevice gpu) {
    var _ = kernel(gpu, "delta_rows");
  }

  private static Kernel kernel(CudaDevice gpu, String name) {
    return LoadedKernels.get(gpu, "attention_rows", name);
  }

  static void quantize(CudaDevice gpu, List<Conversion> conversions) {
    convert(gpu, "quantize_rows", conversions, (_, plain) -> plain.size(0) * plain.size(2));
  }

  static void dequantize(CudaDevice gpu, List<Conversion> conversions) {
    convert(gpu, "dequantize_rows", conversions, CudaRowOps::blocksOfRows);
  }

  /** Launches a kernel that takes the struct {@code Conversions}. */
  private static void convert(
      CudaDevice gpu,
      String name,
      List<Conversion> conversions,
      ToLongBiFunction<Kernel, Tensor> blocksOfPlain) {
    List<Conversion> all = conversions.stream().filter(c -> c.plain().elementCount() > 0).toList();
    for (int start = 0; start < all.size(); start += CONVERSIONS_PER_LAUNCH) {
      Kernel kernel = kernel(gpu, name);
      List<Conversion> batch =
          all.subList(start, Math.min(all.size(), start + CONVERSIONS_PER_LAUNCH));
      long blocksEach =
          batch.stream()
              .mapToLong(each -> blocksOfPlain.applyAsLong(kernel, each.plain()))
              .max()
              .orElseThrow();
      var struct = new KernelStruct(gpu, Long.BYTES + CONVERSIONS_PER_LAUNCH * PARAMS_BYTES);
      struct.ints(blocksEach, 0);
      for (Conversion each : batch) {
        Int8Rows coded = each.coded();
        struct.rows(each.plain()).rows(coded.codes()).rows(coded.scales()).rows(coded.grids());
        withSizes(struct, each.plain(), coded.codes()).ints(each.earlier());
      }
      struct.launch(kernel, blocksEach * batch.size());
    }
  }

  private static Tensor byHeads(Tensor vector) {
    return vector.unsqueeze(0).unsqueeze(2);
  }

  private static void launchByRows(
      CudaDevice gpu, String name, KernelStruct struct, Tensor a, Tensor b) {
    Kernel kernel = kernel(gpu, name);
    withSizes(struct, a, b).launch(kernel, blocksOfRows(kernel, a));
  }

  private static long blocksOfRows(Kernel kernel, Tensor rows) {
    return Math.ceilDiv(rows.size(0) * rows.size(1) * rows.size(2), kernel.shape().queries());
  }

  private static KernelStruct withSizes(KernelStruct struct, Tensor a, Tensor b) {
    struct.fields.putLong(a.size(0) * a.size(1) * a.size(2));
    return struct.ints(a.size(1), a.size(2), a.size(3), codeOf(a.dtype()), codeOf(b.dtype()));
  }

  /** Writes the sizes of a tensor {@code [batch, heads, tokens]}. */
  private static KernelStruct withSizesOfStatistics(KernelStruct struct, Tensor statistics) {
    struct.fields.putLong(statistics.elementCount());
    return struct.ints(statistics.size(2), statistics.size(1));
  }

  /** Returns the {@code Element} code of element.cuh. The kernels read u8 as signed int8. */
  static int codeOf(DType dtype) {
    return List.of(DType.F32, DType.BF16, DType.F16, DType.U8).indexOf(dtype);
  }
}
