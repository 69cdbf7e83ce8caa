package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.cpu.CpuKernel;
import io.github.ulysses4j.attention.cuda.CudaKernel;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.function.LongConsumer;

/**
 * Attention on one rank, which every strategy is built on. {@link #on} gives the library's kernel;
 * implement this to put your own under a strategy.
 *
 * <p>An implementation keeps nothing between calls, and is called from each rank's thread. It must
 * take any strides with {@code dim} contiguous, calls with no tokens, and results in f32 or in the
 * inputs' type. The library's own gives the same bits on every run, for any number of threads; on a
 * GPU, the gradients do so only {@link AttentionOptions#withDeterministicBackward}.
 *
 * <p>Work items that finish on {@link Device#workers} count as progress, so the other ranks do not
 * time out during a long call. A kernel that runs on other threads needs a timeout above its
 * longest call.
 */
public interface LocalAttention {
  /** Returns the library's kernel for a device. Any thread may use it, and it needs no closing. */
  static LocalAttention on(Device device) {
    return on(device, _ -> {});
  }

  /**
   * As {@link #on(Device)}, and reports progress.
   *
   * @param progress told, from worker threads, how many query-key pairs each piece of work visited;
   *     tiles at the edge of a mask make the sum a little more than the visible pairs. A GPU
   *     reports nothing
   */
  static LocalAttention on(Device device, LongConsumer progress) {
    return device instanceof CudaDevice gpu
        ? new CheckedMergingAttention(new CudaKernel(gpu), gpu)
        : new CheckedAttention(new CpuKernel(device, progress), device);
  }

  /**
   * Returns the output of attention on the device of {@code q}: the short call for one device and
   * no backward pass. The output belongs to the arena, and has the inputs' type.
   *
   * @param q {@code [batch, queries, heads, dim]}
   * @param k {@code [batch, keys, kvHeads, dim]}
   * @param v {@code [batch, keys, kvHeads, valueDim]}
   * @return {@code [batch, queries, heads, valueDim]}
   */
  static Tensor attend(Tensor q, Tensor k, Tensor v, AttentionOptions options, TensorArena arena) {
    var call = AttentionCall.of(q, k, v, options);
    call.check();
    Tensor out = arena.allocate(q.dtype(), call.outShape());
    try (var scratch = TensorArena.on(q.device())) {
      Tensor lse = scratch.allocate(DType.F32, q.size(0), q.size(2), q.size(1));
      on(q.device()).forward(call, AttentionOutput.of(out, lse));
    } catch (Throwable e) {
      arena.release(out);
      throw e;
    }
    return out;
  }

  /** Writes every row of the result, over the call's keys and the options' sinks. */
  void forward(AttentionCall call, AttentionOutput into);

  /**
   * Computes what the call's queries and keys contribute to the gradients of q, k and v, and of the
   * bias if {@link Gradients#dbias} is present. That one has the shape of the whole bias, so
   * replacing it also clears the elements outside the call.
   *
   * @param dout the gradient of the output, in the inputs' type
   * @param lse the final log-sum-exp of these queries, over all keys and the sink
   * @param delta {@code rowsum(dout * out)} of the final output; see {@link
   *     AttentionOutput#writeDelta}
   * @param accumulate whether to add to the gradients, which must then be f32, or to replace them
   */
  void backward(
      AttentionCall call,
      Tensor dout,
      Tensor lse,
      Tensor delta,
      Gradients into,
      boolean accumulate);

  /** Does any loading or compiling that calls on a problem like this will need. */
  default void prepare(AttentionShape shape, TokenLayout layout, AttentionOptions options) {}

  /**
   * Returns the bytes of each pool block that a call borrows, so that {@code prepare} can reserve
   * them.
   */
  default long[] scratchBlocks(AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    return new long[0];
  }

  /**
   * Returns the bytes of each pool block that this forward call may take beyond {@link
   * #scratchBlocks}. Use only the tensors' shapes and types, since they may have no memory.
   */
  default long[] forwardScratchBlocks(AttentionCall call) {
    return new long[0];
  }

  /** As {@link #forwardScratchBlocks}, for a backward call, which may need f32 sums. */
  default long[] backwardScratchBlocks(AttentionCall call, Gradients into) {
    return new long[0];
  }

  /** Returns a short name for logs and reports. */
  default String name() {
    return getClass().getName();
  }
}
