package io.github.ulysses4j.transformer.kernels;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.function.Consumer;

/**
 * Some rows of a tensor, copied as f32 into scratch arrays, because the JIT vectorises loops over
 * arrays. The copies convert from and to bf16.
 */
@SuppressWarnings("ArrayRecordComponent") // never compared
record RowBlock(long start, int rows, float[][] arrays) {
  /** The floats in a block, so that a few arrays of this size fit the L2 cache. */
  private static final int FLOATS = 8192;

  /** Runs the body on each block of a matrix's rows, or of a vector's elements, in parallel. */
  static void forEach(Device device, Tensor widest, int arrays, Consumer<RowBlock> body) {
    long rows = widest.size(0);
    int width = widest.axes() == 1 ? 1 : (int) widest.size(1);
    int height = Math.max(1, FLOATS / width);
    if (rows <= height) { // waking another thread would take longer
      if (rows > 0) {
        body.accept(new RowBlock(0, (int) rows, new float[arrays][(int) rows * width]));
      }
      return;
    }
    device
        .workers()
        .forEach(
            Math.ceilDiv(rows, height),
            _ -> {
              float[][] scratch = new float[arrays][height * width];
              return item ->
                  body.accept(
                      new RowBlock(
                          item * height, (int) Math.min(height, rows - item * height), scratch));
            });
  }

  /** Returns the number of blocks of a vector. */
  static int countOf(Tensor vector) {
    return (int) Math.ceilDiv(vector.size(0), FLOATS);
  }

  /** Returns this block's number among those of a vector. */
  int index() {
    return (int) (start / FLOATS);
  }

  /** Returns a row's element of an i32 vector, such as its position or target. */
  int intAt(Tensor vector, int row) {
    return vector.segment().getAtIndex(JAVA_INT, start + row);
  }

  float[] array(int slot) {
    return arrays[slot];
  }

  /** Copies this block's rows of a tensor to the start of an array, and returns the array. */
  float[] read(int slot, Tensor tensor) {
    Tensor part = tensor.slice(0, start, rows);
    over(arrays[slot], part).copyFrom(part);
    return arrays[slot];
  }

  void write(Tensor tensor, float[] values) {
    Tensor part = tensor.slice(0, start, rows);
    part.copyFrom(over(values, part));
  }

  private static Tensor over(float[] values, Tensor like) {
    return Tensor.wrap(MemorySegment.ofArray(values), DType.F32, like.shape());
  }
}
