package io.github.ulysses4j.transformer.kernels;

import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.util.List;

/**
 * The model's fused operations. Matrices are {@code [tokens, width]} in f32 or bf16, with
 * contiguous rows and at least one token; vectors are contiguous. The destination comes first.
 * Arithmetic is f32, and the bits never depend on the number of threads.
 */
public sealed interface Kernels permits CpuKernels, CudaKernels {
  /** Returns the kernels of a device. Call it while no collective is in flight. */
  static Kernels on(Device device) {
    return device instanceof CudaDevice gpu ? new CudaKernels(gpu) : new CpuKernels(device);
  }

  /** Sets each row of {@code x} to the row of the table that its id names. */
  void embed(Tensor x, Tensor table, int[] ids);

  /** Adds each row of {@code dx} to its id's row, in order. Skips the id {@code frozen}. */
  void embedBackward(Tensor dtable, Tensor dx, int[] ids, int frozen);

  /** Sets y = weight · x / rms(x), in each group of columns that is as wide as the weight. */
  void rmsNorm(Tensor y, Tensor x, Tensor weight, float eps);

  /** Turns dy into dx, and writes the terms whose sum over tokens and groups is dweight. */
  void rmsNormBackward(Tensor dy, Tensor terms, Tensor x, Tensor weight, float eps);

  /**
   * Applies RoPE: rotates columns {@code i} and {@code i + dim / 2} of each head, and scales them.
   *
   * @param positions i32, one for each token
   * @param ropeFrequencies i64, each pair's angle per position, in units of 2^-64 of a full circle.
   *     The product with a position overflows by whole circles, so a far position is as accurate as
   *     a near one
   */
  void rotate(Tensor x, Tensor positions, Tensor ropeFrequencies, float scale, boolean backward);

  /** Sets y = silu(gate) · up, where gate and up are the two halves of a row. */
  void swiglu(Tensor y, Tensor gateUp);

  /** Turns {@code gateUp} into its gradient, and {@code dy} into y. */
  void swigluBackward(Tensor gateUp, Tensor dy);

  /**
   * Writes each token's loss and its gradient; both are 0 where the i32 target is negative. The
   * logits are f32, and {@code dlogits} may be the same tensor.
   */
  void crossEntropy(Tensor losses, Tensor dlogits, Tensor logits, Tensor targets);

  /** Returns the sum of the squares of f32 vectors, which may be empty. It waits for the device. */
  double sumOfSquares(List<Tensor> vectors);

  /** Takes one AdamW step on f32 vectors. */
  void adamW(Tensor weights, Tensor means, Tensor squares, Tensor gradients, Update update);

  /**
   * The constants of one AdamW step.
   *
   * @param keep 1 − lr · decay
   * @param rate1 1 − β₁
   * @param rate2 1 − β₂
   * @param stepSize lr / (1 − β₁^step)
   * @param rootCorrection √(1 − β₂^step)
   */
  record Update(
      float gradientScale,
      float keep,
      float rate1,
      float rate2,
      float stepSize,
      float rootCorrection,
      float eps) {}
}
