package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.Algorithm.Upstream;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * All that an {@link Algorithm} can do in one pass on one rank. {@link LiveWork} does it, and
 * {@link StepMemory} only follows the memory. Scratch that has not been released ends with this
 * object.
 */
abstract class Work implements Allocator, AutoCloseable {
  final Problem problem;
  private final Store store;
  private final @Nullable Allocator kept;
  private final Set<Tensor> scratch = Collections.newSetFromMap(new IdentityHashMap<>());

  /** Memory that can be given back piece by piece. */
  interface Store extends Allocator {
    void release(Tensor tensor);
  }

  /** Starts a pass. {@code kept} holds what it leaves to a backward pass, if one can follow. */
  Work(Problem problem, Store store, @Nullable Allocator kept) {
    this.problem = problem;
    this.store = store;
    this.kept = kept;
  }

  /** Issues a call, of the whole communicator or of the peers named, and returns its wait. */
  abstract Runnable issue(Transfers transfers, boolean allToAll);

  /** Does work on tensors' elements. */
  abstract void compute(String name, Runnable body);

  /** As {@link #compute}, for a call of the one-rank attention, which may borrow memory. */
  abstract void kernel(String name, Runnable body);

  @Override
  public Tensor allocate(DType dtype, long... shape) {
    Tensor tensor = store.allocate(dtype, shape);
    scratch.add(tensor);
    return tensor;
  }

  /** Returns whether {@link #keep} outlasts this pass. */
  boolean keeps() {
    return kept != null;
  }

  /** Allocates a tensor that the backward pass can use again, or scratch if none will follow. */
  Tensor keep(DType dtype, long... shape) {
    return kept == null ? allocate(dtype, shape) : kept.allocate(dtype, shape);
  }

  /** Frees those of these tensors that are scratch. */
  void release(Tensor... tensors) {
    for (Tensor tensor : tensors) {
      if (scratch.remove(tensor)) {
        store.release(tensor);
      }
    }
  }

  /** Returns a tensor to compute {@code target} in: itself if it has this type, or else scratch. */
  Tensor standIn(Tensor target, DType dtype) {
    return target.dtype() == dtype ? target : allocate(dtype, target.shape());
  }

  /** Gives {@code target} what was computed in its {@link #standIn}, and frees that. */
  void settle(Tensor target, Tensor standIn) {
    if (target.dtype() != standIn.dtype()) {
      copy(target, standIn);
      release(standIn);
    }
  }

  /** Returns a scratch tensor's elements in this type, and frees it if that takes a copy. */
  Tensor convert(Tensor tensor, DType dtype) {
    Tensor converted = standIn(tensor, dtype);
    settle(converted, tensor);
    return converted;
  }

  Tensor zero(Tensor tensor) {
    compute("fill", () -> tensor.fill(0));
    return tensor;
  }

  void copy(Tensor target, Tensor source) {
    compute("copy", () -> target.copyFrom(source));
  }

  void add(Tensor target, Tensor term) {
    compute("add", () -> target.add(term));
  }

  void merge(AttentionOutput target, AttentionOutput partial) {
    compute("merge", () -> target.merge(partial));
  }

  void forward(AttentionCall call, AttentionOutput into) {
    kernel("attention forward", () -> problem.local().forward(call, into));
  }

  void backward(AttentionCall call, Upstream up, Gradients into, boolean accumulate) {
    kernel(
        "attention backward",
        () -> problem.local().backward(call, up.dout(), up.lse(), up.delta(), into, accumulate));
  }

  @Override
  public void close() {
    List.copyOf(scratch).forEach(this::release);
  }
}
