package io.github.ulysses4j.attention.strategy;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.internal.Allocator;
import io.github.ulysses4j.attention.internal.BackwardInputs;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.MergingAttention;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.Set;
import java.util.function.IntConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Everything that a strategy can do in one pass on one rank: allocate, communicate and compute.
 * {@link DevicePassContext} really does it. The contexts of the {@code cost} package run the same
 * program on tensors without data, to count its memory and predict its time.
 *
 * <p>Closing it frees the scratch tensors that are left.
 */
public abstract class PassContext implements Allocator, AutoCloseable {
  private final ScratchMemory memory;
  private final @Nullable Allocator kept;
  private final Set<Tensor> scratch = Collections.newSetFromMap(new IdentityHashMap<>());
  private @Nullable Tensor dbias;
  private boolean wroteBiasGradient;

  /** Memory whose tensors can be freed one at a time. */
  public interface ScratchMemory extends Allocator {
    void release(Tensor tensor);

    static ScratchMemory of(TensorArena arena) {
      return new ScratchMemory() {
        @Override
        public Tensor allocate(DType dtype, long... shape) {
          return arena.allocate(dtype, shape);
        }

        @Override
        public void release(Tensor tensor) {
          arena.release(tensor);
        }
      };
    }
  }

  /** Starts a pass. {@code kept} holds tensors for a later backward pass, if one can follow. */
  protected PassContext(ScratchMemory memory, @Nullable Allocator kept) {
    this.memory = memory;
    this.kept = kept;
  }

  /** Starts an exchange, and returns the action that waits for its end. */
  protected abstract Runnable start(Exchange exchange);

  /** Runs an operation that reads or writes each element of the {@code touched} tensors once. */
  protected abstract void elementwise(String name, Runnable body, Tensor... touched);

  /** Runs the one-rank attention kernel forward. */
  protected abstract void forward(AttentionCall call, ForwardResult into);

  /** Returns whether the kernel is a {@link MergingAttention}. */
  protected abstract boolean kernelMerges();

  /** Runs the kernel forward, and has it merge into an f32 result. Needs {@link #kernelMerges}. */
  protected abstract void forwardAndMerge(AttentionCall call, ForwardResult merged);

  protected abstract void backward(
      AttentionCall call, BackwardInputs upstream, Gradients into, boolean accumulate);

  /**
   * Runs a backward pass, whose kernel calls sum the gradient of the bias in this tensor, if any.
   */
  void sumBiasGradientIn(@Nullable Tensor sum, Runnable pass) {
    dbias = sum;
    wroteBiasGradient = false;
    pass.run();
    clearUnwrittenBiasGradient();
  }

  boolean sumsBiasGradient() {
    return dbias != null;
  }

  /** Returns whether {@link #replaceGradients} would lose what earlier calls gave the bias. */
  boolean wroteBiasGradient() {
    return wroteBiasGradient;
  }

  /** Runs the kernel backward. It replaces these gradients, and any gradient of the bias. */
  void replaceGradients(AttentionCall call, BackwardInputs upstream, Gradients into) {
    wroteBiasGradient = dbias != null;
    backward(call, upstream, withBiasGradient(into), false);
  }

  /** Runs the kernel backward. It adds to these f32 sums, and to any gradient of the bias. */
  void addGradients(AttentionCall call, BackwardInputs upstream, Gradients sums) {
    clearUnwrittenBiasGradient();
    backward(call, upstream, withBiasGradient(sums), true);
  }

  private Gradients withBiasGradient(Gradients others) {
    return dbias == null ? others : others.withBiasGradient(dbias);
  }

  private void clearUnwrittenBiasGradient() {
    if (dbias != null && !wroteBiasGradient) {
      dbias = zero(dbias);
      wroteBiasGradient = true;
    }
  }

  /** Runs a matrix product that reads or writes stored scores, with {@code dim} terms for each. */
  protected void scoreProduct(Tensor scores, long dim, Runnable body) {
    elementwise("product", body);
  }

  // The next four methods let the cost model follow a pass over thousands of ranks quickly.

  /** Returns the next step of a ring. The cost model skips steps that are like their neighbours. */
  protected int stepAfter(int step, int ringSize) {
    return step + 1;
  }

  /** Calls the action for each member. The cost model skips members that are like others. */
  protected void forEachMember(RankGroup group, IntConsumer action) {
    for (int member = 0; member < group.size(); member++) {
      action.accept(member);
    }
  }

  /**
   * Starts a new phase for the cost model, in which computation overlaps the exchanges that are
   * awaited. Every rank marks the same phases.
   */
  protected void beginPhase() {}

  /** As {@link #beginPhase}, for a step of a ring. */
  protected void beginStep(int step, int ringSize) {}

  /** Allocates a scratch tensor. */
  @Override
  public Tensor allocate(DType dtype, long... shape) {
    Tensor tensor = memory.allocate(dtype, shape);
    scratch.add(tensor);
    return tensor;
  }

  /** Frees those of these tensors that are scratch, and ignores the others. */
  public void release(Tensor... tensors) {
    for (Tensor tensor : tensors) {
      if (scratch.remove(tensor)) {
        memory.release(tensor);
      }
    }
  }

  /** Returns whether the tensors of {@link #allocateKept} outlast this pass. */
  boolean keepsForBackward() {
    return kept != null;
  }

  /** Allocates a tensor that the backward pass can use again, or scratch if none will follow. */
  Tensor allocateKept(DType dtype, long... shape) {
    return kept == null ? allocate(dtype, shape) : kept.allocate(dtype, shape);
  }

  /** Returns a tensor of this type to compute {@code target} in: the target itself, or scratch. */
  Tensor bufferFor(Tensor target, DType dtype) {
    return target.dtype() == dtype ? target : allocate(dtype, target.shape());
  }

  /** If {@link #bufferFor} returned scratch, copies it to its target and frees it. */
  void writeBack(Tensor target, Tensor buffer) {
    if (target.dtype() != buffer.dtype()) {
      copy(target, buffer);
      release(buffer);
    }
  }

  /** Converts a scratch tensor to this type, and frees the original if that makes a copy. */
  Tensor convert(Tensor tensor, DType dtype) {
    Tensor converted = bufferFor(tensor, dtype);
    writeBack(converted, tensor);
    return converted;
  }

  Tensor zero(Tensor tensor) {
    elementwise("fill", () -> tensor.fill(0), tensor);
    return tensor;
  }

  void copy(Tensor target, Tensor source) {
    elementwise("copy", () -> target.copyFrom(source), source, target);
  }

  void add(Tensor sum, Tensor term) {
    elementwise("add", () -> sum.add(term), sum, term, sum);
  }

  protected final void merge(ForwardResult merged, ForwardResult partial) {
    elementwise("merge", () -> merged.merge(partial), merged.out(), partial.out(), merged.out());
  }

  @Override
  public void close() {
    scratch.forEach(memory::release);
    scratch.clear();
  }
}
