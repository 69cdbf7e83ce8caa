package io.github.ulysses4j.djl;

import ai.djl.ndarray.NDArray;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;

/** Wraps DJL's arrays as the library's tensors, without copying. */
final class NDArrayTensors {
  private NDArrayTensors() {}

  /**
   * Returns a tensor over an f32 array on the CPU, valid until the array is closed. DJL copies only
   * an array that is not contiguous, so an array that the library writes to must be contiguous.
   */
  static Tensor of(NDArray array) {
    MemorySegment memory = MemorySegment.ofBuffer(array.toByteBuffer(true));
    return Tensor.wrap(memory, DType.F32, array.getShape().getShape());
  }

  /** Returns views of q, k and v, or of their gradients, in {@code [batch, seq, 3, heads, dim]}. */
  static Tensor[] unpack(NDArray packed) {
    Tensor all = of(packed);
    return new Tensor[] {all.select(2, 0), all.select(2, 1), all.select(2, 2)};
  }
}
