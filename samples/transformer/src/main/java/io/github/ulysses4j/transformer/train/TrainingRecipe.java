package io.github.ulysses4j.transformer.train;

import io.github.ulysses4j.memory.DType;
import java.math.BigInteger;
import java.nio.file.Path;
import java.util.List;
import java.util.OptionalLong;

/**
 * What a run computes, however it is spread over ranks. A checkpoint holds it.
 *
 * @param data the files, or none for the built-in text
 * @param batch the rows of one data group's micro-batch
 * @param accumulate the micro-batches of a step (gradient accumulation)
 * @param steps the last step's number
 */
public record TrainingRecipe(
    List<Path> data,
    boolean shuffle,
    long seed,
    int seq,
    int batch,
    int accumulate,
    long steps,
    DType dtype,
    Optimizer optimizer) {

  /** The default rate for trained weights. The rate for random weights would ruin them. */
  private static final double FINE_TUNING_RATE = 1e-5;

  /** The defaults of a run from random weights on the CPU. */
  public static final TrainingRecipe DEFAULT = defaultFor(false, DType.F32);

  /**
   * AdamW's settings.
   *
   * @param clip the largest global norm of the gradient, or 0 for no limit
   * @param warmup the steps over which the rate rises to {@code lr}
   * @param cosine whether the rate then falls along a cosine, to reach 0 just after the last step
   */
  public record Optimizer(
      double lr,
      double beta1,
      double beta2,
      double eps,
      double weightDecay,
      double clip,
      long warmup,
      boolean cosine) {}

  /** Returns the defaults of a new run. */
  public static TrainingRecipe defaultFor(boolean trainedWeights, DType dtype) {
    double lr = trainedWeights ? FINE_TUNING_RATE : 1e-3;
    var optimizer = new Optimizer(lr, 0.9, 0.95, 1e-8, 0.1, 1, 0, false);
    return new TrainingRecipe(List.of(), false, 0, 1024, 1, 1, 300, dtype, optimizer);
  }

  /** Returns the rows of a step, over all data groups. */
  public long rowsPerStep(int dataParallel) {
    return (long) batch * accumulate * dataParallel;
  }

  /** Keeps a step's rows the same for another number of data groups, if that divides them. */
  public TrainingRecipe regrouped(int from, int to) {
    long rows = rowsPerStep(from);
    if (rows % to != 0 || rows / to > Integer.MAX_VALUE) {
      return this;
    }
    int rowsOfPass = BigInteger.valueOf(rows / to).gcd(BigInteger.valueOf(batch)).intValue();
    int passes = (int) (rows / to / rowsOfPass);
    return new TrainingRecipe(
        data, shuffle, seed, seq, rowsOfPass, passes, steps, dtype, optimizer);
  }

  /** Returns the learning rate of a step, which counts from 1. */
  public double rateAt(long step) {
    long warmup = optimizer.warmup();
    if (step <= warmup) {
      return optimizer.lr() * (double) step / (double) warmup;
    }
    double share = (double) (step - warmup - 1) / (double) (steps - warmup);
    return optimizer.lr() * (optimizer.cosine() ? (1 + Math.cos(Math.PI * share)) / 2 : 1);
  }

  public OptionalLong shuffleSeed() {
    return shuffle ? OptionalLong.of(seed) : OptionalLong.empty();
  }
}
