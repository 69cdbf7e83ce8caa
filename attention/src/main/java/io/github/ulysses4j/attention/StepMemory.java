package io.github.ulysses4j.attention;

import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryLimitException;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.memory.internal.ByteSizes;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.LongStream;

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

  /** Returns the {@link #count}, or throws if the pool's limit has no room for it. */
  static long checkFits(Step step) {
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
    return needed;
  }

  /** Leaves every block that the step will ask for in the pool's cache. */
  static void reserve(Step step) {
    new StepMemory(step)
        .plan(
            body -> {
              try (TensorArena arena = step.openArena()) {
                body.accept(arena::allocate);
              }
            });
  }

  /** Opens a scope whose allocations end with it. */
  private interface Scopes {
    void within(Consumer<Allocator> body);
  }

  private void plan(Scopes scopes) {
    Problem problem = step.problem();
    Qkv mine = problem.allocateInputs(Tensor::placeholder);
    Tensor dout = Tensor.placeholder(problem.shape().dtype(), problem.outShape());
    scopes.within(
        kept -> {
          AttentionOutput output = problem.allocateOutput(kept);
          var staging = new Phase(kept);
          Qkv staged = step.planStaging(mine, staging).staged();
          staging.borrowInTurn(scopes);
          planPass(scopes, scratch -> step.planForward(staged, output, scratch));
          if (!problem.shape().isForwardOnly()) {
            Gradients gradients = problem.allocateGradients(kept);
            staging.borrowInTurn(scopes); // a backward pass from saved tensors stages again
            planPass(
                scopes, scratch -> step.planBackward(staged, output, dout, gradients, scratch));
          }
        });
  }

  private void planPass(Scopes scopes, Consumer<Allocator> pass) {
    Problem problem = step.problem();
    long[] kernel =
        problem.local().scratchBlocks(problem.shape(), problem.layout(), problem.options());
    scopes.within(
        scratch -> {
          var phase = new Phase(scratch);
          pass.accept(phase);
          phase.loans.add(kernel);
          phase.borrowInTurn(scopes);
        });
  }

  private void countedScope(Consumer<Allocator> body) {
    long before = live;
    body.accept(
        (dtype, shape) -> {
          Tensor tensor = Tensor.placeholder(dtype, shape);
          long sum = live + MemoryPool.blockSize(tensor.byteSize());
          live = sum < 0 ? Long.MAX_VALUE : sum;
          peak = Math.max(peak, live);
          return tensor;
        });
    live = before;
  }

  /** A phase's buffers, and the blocks that its calls borrow on top of them, one call at a time. */
  private final class Phase implements Allocator {
    private final Allocator buffers;
    private final List<long[]> loans = new ArrayList<>();

    Phase(Allocator buffers) {
      this.buffers = buffers;
    }

    @Override
    public Tensor allocate(DType dtype, long... shape) {
      return buffers.allocate(dtype, shape);
    }

    @Override
    public void expect(Transfers transfers) {
      loans.add(step.problem().world().scratchBlocks(transfers));
    }

    void borrowInTurn(Scopes scopes) {
      for (long[] blocks : loans) {
        scopes.within(loan -> LongStream.of(blocks).forEach(n -> loan.allocate(DType.U8, n)));
      }
    }
  }
}
