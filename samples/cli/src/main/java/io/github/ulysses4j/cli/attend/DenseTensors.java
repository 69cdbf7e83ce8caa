package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.Refusal;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;

/** Reads a file's dense mask and bias, which broadcast to {@code [batch, heads, queries, keys]}. */
record DenseTensors(
    InputFile file, AttentionShape shape, long queries, long keys, List<String> notices) {
  private static final List<String> AXES = List.of("batch rows", "heads", "queries", "keys");

  /**
   * Which tokens are in a pair that a dense mask shows, in any head. The others are padding.
   *
   * @param queries bool, broadcasts to {@code [batch, queries]}
   * @param keys bool, broadcasts to {@code [batch, keys]}
   */
  record RealTokens(Tensor queries, Tensor keys) {}

  /** Returns a mask with four axes, in a type that the library takes. */
  Tensor mask(InputRole role, Tensor stored) {
    Refusal.require(
        stored.axes() <= 4,
        "%s is %s, but it must broadcast to [batch, heads, queries, keys]. Reshape it.",
        role,
        stored);
    checkBroadcasts(role, stored);
    if (stored.axes() == 3 && stored.size(0) > 1 && stored.size(0) == shape.batch()) {
      notices.add(
          "Reading %s as [heads, queries, keys], as PyTorch does. If its first axis is the batch,"
              .concat(" save it as [batch, 1, queries, keys].")
              .formatted(role));
    }
    Tensor mask = stored.dtype().isFloatingPoint() ? additive(role, stored) : flags(role, stored);
    while (mask.axes() < 4) {
      mask = mask.unsqueeze(0);
    }
    return mask;
  }

  Tensor bias(Tensor stored) {
    Refusal.require(
        stored.axes() == 4 && stored.dtype().isFloatingPoint(),
        "bias is %s, but it must be floating-point, with the four axes [batch, heads, queries, keys]."
            + " Any of them may have size 1. Give a bool mask as attn_mask.",
        stored);
    checkBroadcasts(InputRole.BIAS, stored);
    return file.withoutFloat64(stored);
  }

  /** Reads all of a result of {@link #mask}. */
  RealTokens realTokens(Tensor mask) {
    float hidden = mask.dtype().isFloatingPoint() ? Float.NEGATIVE_INFINITY : 0;
    var real =
        new RealTokens(
            file.allocate(DType.BOOL, mask.size(0), mask.size(2)),
            file.allocate(DType.BOOL, mask.size(0), mask.size(3)));
    for (long row = 0; row < mask.size(0); row++) {
      byte[] realQueries = new byte[Math.toIntExact(mask.size(2))];
      byte[] realKeys = new byte[Math.toIntExact(mask.size(3))];
      float[] terms = new float[realKeys.length];
      Tensor ofQuery = Tensor.wrap(terms, terms.length);
      for (long head = 0; head < mask.size(1); head++) {
        Tensor ofHead = mask.select(0, row).select(0, head); // [queries, keys]
        for (int query = 0; query < realQueries.length; query++) {
          ofQuery.copyFrom(ofHead.select(0, query));
          for (int key = 0; key < terms.length; key++) {
            if (terms[key] != hidden) {
              realQueries[query] = 1;
              realKeys[key] = 1;
            }
          }
        }
      }
      real.queries().select(0, row).copyFrom(bools(realQueries));
      real.keys().select(0, row).copyFrom(bools(realKeys));
    }
    return real;
  }

  private static Tensor bools(byte[] flags) {
    return Tensor.wrap(MemorySegment.ofArray(flags), DType.BOOL, flags.length);
  }

  private Tensor additive(InputRole role, Tensor stored) {
    if (TensorScan.count(stored, value -> value == 1) > 0
        && TensorScan.count(stored, value -> value != 0 && value != 1) == 0) {
      notices.add(
          "%s holds only 0 and 1, but as floats they are added to the scores, as in PyTorch, and"
              .concat(" hide nothing. To hide the pairs with 0, save it as bool.")
              .formatted(role));
    }
    return file.withoutFloat64(stored);
  }

  private Tensor flags(InputRole role, Tensor stored) {
    if (stored.dtype().byteSize() == 1) {
      return stored;
    }
    TensorScan.requireAll(
        role,
        stored,
        value -> value >= 0,
        "as integers it must be 1 to show a pair and 0 to hide it. Save numbers to add as floats.");
    return file.convert(stored, DType.BOOL);
  }

  private void checkBroadcasts(InputRole role, Tensor stored) {
    long[] whole = {shape.batch(), shape.heads(), queries, keys};
    for (int axis = 0; axis < stored.axes(); axis++) {
      int aligned = axis + 4 - stored.axes();
      Refusal.require(
          stored.size(axis) == 1 || stored.size(axis) == whole[aligned],
          "Axis %d of %s %s has size %d, but the number of %s is %d. Its last axes must broadcast"
              + " to [batch, heads, queries, keys], here %s.%s",
          axis,
          role,
          stored,
          stored.size(axis),
          AXES.get(aligned),
          whole[aligned],
          Arrays.toString(whole),
          axis == 0 ? adviceOnFirstAxis(stored) : "");
    }
  }

  /** Recognizes the shapes that other libraries take under the same name. */
  private String adviceOnFirstAxis(Tensor stored) {
    if (stored.axes() == 2 && stored.size(0) == shape.batch()) {
      return " If it is [batch, keys], name it attention_mask.";
    }
    if (stored.axes() == 3 && stored.size(0) == shape.batch()) {
      return " If it is [batch, queries, keys], add an axis of size 1 for the heads.";
    }
    if (stored.axes() == 3 && stored.size(0) == shape.batch() * shape.heads()) {
      return " If it is for MultiheadAttention, split axis 0 into batch and heads, and invert bools.";
    }
    return "";
  }
}
