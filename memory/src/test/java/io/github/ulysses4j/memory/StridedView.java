package io.github.ulysses4j.memory;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/** A random view of a flat tensor, with an independent formula for its elements' indices. */
@SuppressWarnings("ArrayRecordComponent") // never compared or shared
record StridedView(long[] shape, long[] parentShape, long[] starts, int[] parentAxis) {
  /** Embeds the shape in a larger tensor with shuffled axes, and sometimes an inner step of 2. */
  static StridedView random(Random random, long[] shape) {
    var order = new ArrayList<>(IntStream.range(0, shape.length).boxed().toList());
    if (random.nextBoolean()) {
      Collections.shuffle(order, random);
    }
    long[] parentShape = new long[shape.length + 1];
    long[] starts = new long[parentShape.length];
    for (int axis = 0; axis < shape.length; axis++) {
      int padding = random.nextBoolean() ? 0 : random.nextInt(3);
      parentShape[order.get(axis)] = shape[axis] + padding;
      starts[order.get(axis)] = random.nextInt(padding + 1);
    }
    parentShape[shape.length] = random.nextInt(4) == 0 ? 2 : 1;
    starts[shape.length] = parentShape[shape.length] - 1;
    return new StridedView(shape, parentShape, starts, order.stream().mapToInt(i -> i).toArray());
  }

  int parentCount() {
    return product(parentShape);
  }

  private static int product(long[] sizes) {
    return Math.toIntExact(LongStream.of(sizes).reduce(1, (a, b) -> a * b));
  }

  /** Makes the view with the operations under test. */
  Tensor of(Tensor flat) {
    Tensor view = flat.reshape(parentShape).select(shape.length, starts[shape.length]);
    var order = new ArrayList<>(IntStream.range(0, shape.length).boxed().toList());
    for (int axis = 0; axis < shape.length; axis++) {
      int at = order.indexOf(parentAxis[axis]);
      Collections.swap(order, axis, at);
      view = view.transpose(axis, at).slice(axis, starts[parentAxis[axis]], shape[axis]);
    }
    return view;
  }

  /** Returns the flat tensor's index of each element of the view, in row-major order. */
  int[] flatIndices() {
    int[] strides = new int[parentShape.length];
    int first = 0;
    for (int axis = 0; axis < strides.length; axis++) {
      strides[axis] = product(Arrays.copyOfRange(parentShape, axis + 1, parentShape.length));
      first += (int) starts[axis] * strides[axis];
    }
    int[] indices = {first};
    for (int axis = 0; axis < shape.length; axis++) {
      int[] outer = indices;
      int size = (int) shape[axis];
      indices = new int[outer.length * size];
      for (int row = 0; row < outer.length; row++) {
        for (int i = 0; i < size; i++) {
          indices[row * size + i] = outer[row] + i * strides[parentAxis[axis]];
        }
      }
    }
    return indices;
  }
}
