package io.github.ulysses4j.attention.cuda;

import static java.nio.ByteOrder.LITTLE_ENDIAN;

import io.github.ulysses4j.attention.cuda.LoadedKernels.Kernel;
import io.github.ulysses4j.attention.mask.DenseTerm;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.bindings.cuda.Dim3;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * A C struct that a kernel takes by value, written field by field. It also remembers the tensors
 * that it points to, so that the launch can be ordered against their other uses.
 */
final class KernelStruct {
  final ByteBuffer fields;
  private final CudaDevice device;
  private final List<Tensor> used = new ArrayList<>();

  KernelStruct(CudaDevice device, int bytes) {
    this.device = device;
    this.fields = ByteBuffer.allocate(bytes).order(LITTLE_ENDIAN);
  }

  KernelStruct pointer(@Nullable Tensor tensor) {
    fields.putLong(tensor == null ? 0 : device.addressOf(tensor));
    if (tensor != null) {
      used.add(tensor);
    }
    return this;
  }

  /**
   * Writes the {@code Rows} of params.cuh for a tensor {@code [batch, seq, heads, dim]} or {@code
   * [batch, heads, seq]}.
   */
  KernelStruct rows(@Nullable Tensor tensor) {
    pointer(tensor);
    Tensor byTokens = tensor != null && tensor.axes() == 3 ? tensor.transpose(1, 2) : tensor;
    for (int axis = 0; axis < 3; axis++) {
      fields.putLong(byTokens == null ? 0 : byTokens.stride(axis) * byTokens.dtype().byteSize());
    }
    return this;
  }

  /**
   * Writes the {@code Term} of mask_params.cuh for a tensor {@code [batch, heads, queries, keys]}.
   */
  KernelStruct term(@Nullable Tensor tensor) {
    int size = tensor == null ? 1 : tensor.dtype().byteSize();
    broadcast(tensor, size);
    if (tensor == null) {
      return ints(0, 0);
    }
    var term = new DenseTerm(tensor);
    long offsets =
        (device.addressOf(tensor) / size) | term.stride(0) | term.stride(1) | term.stride(2);
    return ints(
        CudaRowOps.codeOf(term.isFlags() ? DType.U8 : tensor.dtype()),
        term.stride(3) == 1 && offsets % 2 == 0 ? 1 : 0);
  }

  /**
   * Writes the {@code PairBits} of mask_params.cuh for words {@code [batch, heads, queries,
   * words]}.
   */
  KernelStruct bits(@Nullable Tensor words) {
    return broadcast(words, 1);
  }

  private KernelStruct broadcast(@Nullable Tensor tensor, int unit) {
    pointer(tensor);
    for (int axis = 0; axis < 4; axis++) {
      fields.putLong(tensor == null ? 0 : new DenseTerm(tensor).stride(axis) * unit);
    }
    return this;
  }

  /** Adds tensors that the kernel reaches indirectly, through a page table. */
  KernelStruct uses(List<Tensor> tensors) {
    used.addAll(tensors);
    return this;
  }

  KernelStruct ints(long... values) {
    for (long value : values) {
      fields.putInt(Math.toIntExact(value));
    }
    return this;
  }

  KernelStruct flags(boolean... values) {
    for (boolean value : values) {
      fields.put((byte) (value ? 1 : 0));
    }
    return this;
  }

  /** Launches a kernel whose parameters are this struct and then the others. */
  void launch(Kernel kernel, long blocks, KernelStruct... others) {
    requireGridFits(kernel, blocks);
    if (blocks > 0) {
      Object[] arguments =
          Stream.concat(Stream.of(this), Stream.of(others))
              .map(struct -> MemorySegment.ofArray(struct.fields.array()))
              .toArray();
      Dim3 grid = Dim3.of((int) blocks);
      Dim3 block = Dim3.of(kernel.shape().threads());
      int sharedBytes = kernel.shape().sharedBytes();
      device.submit(used, s -> kernel.function().launch(s, grid, block, sharedBytes, arguments));
    }
  }

  static void requireGridFits(Kernel kernel, long blocks) {
    Checks.require(
        blocks <= Integer.MAX_VALUE,
        "%s needs %d blocks, but a GPU takes %d at once. Split the batch.",
        kernel.function(),
        blocks,
        Integer.MAX_VALUE);
  }
}
