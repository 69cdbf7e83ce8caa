package io.github.ulysses4j.attention.mask;

import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.List;
import java.util.stream.LongStream;

/**
 * A dense mask or a bias: a term of each score, {@code [batch, heads, queries, keys]}, with global
 * indices. An axis of size 1 is broadcast. A bool or u8 adds 0 if true, and −∞ if false.
 */
public record DenseTerm(Tensor tensor) {
  private static final List<String> AXES = List.of("batch rows", "query heads", "queries", "keys");

  /** Checks a mask's type, and gives it four axes as PyTorch's broadcasting does. */
  public static Tensor checkedMask(Tensor mask) {
    Checks.require(
        mask.axes() <= 4 && (isFlags(mask) || isFloats(mask)),
        "The mask is %s, but it must be bool, u8, f32, bf16 or f16, and broadcast to"
            + " [batch, heads, queries, keys]. Convert it with copyFrom.",
        mask);
    Tensor whole = mask;
    while (whole.axes() < 4) {
      whole = whole.unsqueeze(0);
    }
    return whole;
  }

  public static Tensor checkedBias(Tensor bias) {
    Checks.require(
        bias.axes() == 4 && isFloats(bias),
        "The bias is %s, but it must be f32, bf16 or f16, with the four axes"
            + " [batch, heads, queries, keys]. Any of them may have size 1.",
        bias);
    return bias;
  }

  private static boolean isFlags(Tensor tensor) {
    return tensor.dtype() == DType.BOOL || tensor.dtype() == DType.U8;
  }

  private static boolean isFloats(Tensor tensor) {
    return tensor.dtype().isFloatingPoint() && tensor.dtype() != DType.F64;
  }

  /** Returns whether the elements are flags, and not numbers to add. */
  public boolean isFlags() {
    return isFlags(tensor);
  }

  /** Returns an axis's stride in elements, which is 0 if it is broadcast. */
  public long stride(int axis) {
    return tensor.size(axis) == 1 ? 0 : tensor.stride(axis);
  }

  public void checkFits(String name, BatchRows batch, long heads, long queries, long keys) {
    Checks.input(name, tensor, "open", tensor.shape());
    batch.check(name + " " + tensor, tensor.size(0));
    long[] sizes = {batch.count(), heads, queries, keys};
    for (int axis = 1; axis < 4; axis++) {
      Checks.require(
          tensor.size(axis) == 1 || tensor.size(axis) == sizes[axis],
          "Axis %d of %s %s has size %d, but the whole problem has %d %s."
              + " Give [batch, heads, queries, keys], where any axis may have size 1.",
          axis,
          name,
          tensor,
          tensor.size(axis),
          sizes[axis],
          AXES.get(axis));
    }
  }

  /** Returns what is added to one score. It is slow, and for references only. */
  public double get(long batchRow, long head, long query, long key) {
    long[] index = {batchRow, head, query, key};
    for (int axis = 0; axis < 4; axis++) {
      index[axis] = tensor.size(axis) == 1 ? 0 : index[axis];
    }
    double value = tensor.get(index);
    return !isFlags() ? value : value == 0 ? Double.NEGATIVE_INFINITY : 0;
  }

  /**
   * Returns the parts that ranks compare: the first, the middle and the last query. Hashing all of
   * it on every rank could take longer than that rank's share of the attention.
   */
  public List<Tensor> sample() {
    long queries = tensor.size(2);
    return LongStream.of(0, queries / 2, queries - 1)
        .filter(query -> query >= 0 && query < queries)
        .distinct()
        .mapToObj(query -> tensor.select(2, query))
        .toList();
  }
}
