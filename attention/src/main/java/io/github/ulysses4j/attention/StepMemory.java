package io.github.ulysses4j.attention;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryLimitException;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.memory.internal.ByteSizes;
import java.lang.foreign.MemorySegment;
import java.util.function.Consumer;

/**
 * Counts or reserves the memory of a forward and backward pass, by planning both without running.
 */
final class StepMemory {
  private final Step step;
  private long live;
  private long peak;

  private StepMemory(Step step) {
    this.step = step;
  }

  /** Returns the most that the step holds at once, beyond its inputs. */
  static long count(Step step) {
    var counter = new StepMemory(step);
    counter.plan(counter::countedScope);
    return counter.peak;
  }

  /** Leaves every buffer of the step in the pool's cache, and returns their {@link #count}. */
  static long reserve(Step step) {
    long needed = count(step);
    MemoryPool pool = step.problem().world().device().memory();
    if (needed > pool.limit() - pool.liveBytes()) {
      throw new MemoryLimitException(
          ("A step needs %s on this rank, beside the %s in use, but the limit is %s."
                  + " Raise the limit, use more ranks, or shorten the sequence.")
              .formatted(
                  ByteSizes.format(needed),
                  ByteSizes.format(pool.liveBytes()),
                  ByteSizes.format(pool.limit())));
    }
    new StepMemory(step)
        .plan(
            body -> {
              try (TensorArena arena = step.openArena()) {
                body.accept(arena::allocate);
              }
            });
    return needed;
  }

  /** Opens a scope whose allocations end with it. */
  private interface Scopes {
    void within(Consumer<Allocator> body);
  }

  private void plan(Scopes scopes) {
    Problem problem = step.problem();
    Qkv mine = problem.allocateInputs(StepMemory::placeholder);
    Tensor dout = placeholder(problem.shape().dtype(), problem.outShape());
    scopes.within(
        kept -> {
          AttentionOutput output = problem.allocateOutput(kept);
          Qkv staged = step.planStaging(mine, kept).staged();
          scopes.within(scratch -> step.planForward(staged, output, scratch));
          if (!problem.shape().isForwardOnly()) {
            Gradients gradients = problem.allocateGradients(kept);
            scopes.within(scratch -> step.planBackward(staged, output, dout, gradients, scratch));
          }
        });
  }

  private void countedScope(Consumer<Allocator> body) {
    long before = live;
    body.accept(
        (dtype, shape) -> {
          Tensor tensor = placeholder(dtype, shape);
          long sum = live + MemoryPool.blockSize(tensor.byteSize());
          live = sum < 0 ? Long.MAX_VALUE : sum;
          peak = Math.max(peak, live);
          return tensor;
        });
    live = before;
  }

  /** Returns a tensor that has a shape and next to no memory: all its rows are one row. */
  private static Tensor placeholder(DType dtype, long... shape) {
    long[] strides = new long[shape.length];
    long row = 1;
    if (shape.length == 4) {
      strides[3] = 1;
      row = shape[3];
    }
    return Tensor.wrap(MemorySegment.ofArray(new long[(int) row]), dtype, shape, strides);
  }
}
