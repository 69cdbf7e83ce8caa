package io.github.ulysses4j.attention.cuda;

import static java.nio.ByteOrder.LITTLE_ENDIAN;

import io.github.ulysses4j.attention.internal.Checks;
import io.github.ulysses4j.bindings.cuda.CudaFunction;
import io.github.ulysses4j.bindings.cuda.Dim3;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** A kernel's parameter, written field by field, and the tensors that it points to. */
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
   * Writes a {@code Rows}, from {@code [batch, seq, heads, dim]} or {@code [batch, heads, seq]}.
   */
  KernelStruct rows(@Nullable Tensor tensor) {
    pointer(tensor);
    Tensor byTokens = tensor != null && tensor.axes() == 3 ? tensor.transpose(1, 2) : tensor;
    for (int axis = 0; axis < 3; axis++) {
      fields.putLong(byTokens == null ? 0 : byTokens.stride(axis) * byTokens.dtype().byteSize());
    }
    return this;
  }

  /** Names tensors that the kernel reaches through a table. */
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

  /** Launches a kernel whose parameters are this one, and then the others. */
  void launch(CudaFunction kernel, long blocks, int threads, int sharedBytes, KernelStruct... others) {
    requireCountable(kernel, blocks);
    if (blocks > 0) {
      Object[] arguments =
          Stream.concat(Stream.of(this), Stream.of(others))
              .map(struct -> MemorySegment.ofArray(struct.fields.array()))
              .toArray();
      Dim3 grid = Dim3.of((int) blocks);
      device.submit(used, s -> kernel.launch(s, grid, Dim3.of(threads), sharedBytes, arguments));
    }
  }

  static void requireCountable(CudaFunction kernel, long blocks) {
    Checks.require(
        blocks <= Integer.MAX_VALUE,
        "%s needs %d blocks, but a GPU takes %d at once. Split the batch.",
        kernel,
        blocks,
        Integer.MAX_VALUE);
  }
}
