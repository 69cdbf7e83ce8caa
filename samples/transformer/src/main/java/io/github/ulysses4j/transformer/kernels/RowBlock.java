package io.github.ulysses4j.transformer.kernels;

import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.function.Consumer;

/**
 * Some rows of a tensor, held as f32 in arrays. The JIT vectorises a loop over whole arrays, and
 * copies do the conversions.
 */
final class RowBlock {
  /** Floats in a block, so that a few stay in the second-level cache. */
  private static final int FLOATS = 8192;

  private final long start;
  private final int rows;
  private final float[][] arrays;

  private RowBlock(long start, int rows, float[][] arrays) {
    this.start = start;
    this.rows = rows;
    this.arrays = arrays;
  }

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

  int rows() {
    return rows;
  }

  /** Returns an element of an i32 vector that has one for each row. */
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
