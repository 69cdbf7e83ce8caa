package io.github.ulysses4j.attention.cost;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.internal.Allocator;
import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.internal.BackwardInputs;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.MergingAttention;
import io.github.ulysses4j.attention.strategy.Exchange;
import io.github.ulysses4j.attention.strategy.PassContext;
import io.github.ulysses4j.attention.strategy.PassContext.ScratchMemory;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.internal.InternalCalls;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryLimitException;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.memory.internal.ByteSizes;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** Counts or reserves the memory of a step on a real communicator and kernel, by a dry run. */
public record StepMemory(
    Communicator world, LocalAttention kernel, Scheme scheme, AttentionProblem problem) {
  /** Returns the most that a step holds at once, beyond its inputs. */
  public long count() {
    var counter = new MemoryCounter();
    runDry(counter);
    return (long) counter.peak();
  }

  /** Returns the {@link #count}, or throws if the pool's limit has no room for it. */
  public long checkFits() {
    long needed = count();
    MemoryPool pool = world.device().memory();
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

  /** Leaves every block that a step will ask for in the pool's cache. */
  public void reserve() {
    try (var arena = TensorArena.on(world.device())) {
      runDry(ScratchMemory.of(arena));
    }
  }

  /** The caller may run the backward pass from saved tensors or through a pass, so both count. */
  private void runDry(ScratchMemory memory) {
    for (boolean throughPass : new boolean[] {false, true}) {
      new DryRun(scheme, problem, throughPass)
          .run(
              MemoryInternals.INTERNALS::placeholder,
              memory,
              kept -> new BorrowingContext(memory, kept));
    }
  }

  /** Only takes and frees the scratch blocks that the kernel and the communicator would borrow. */
  private final class BorrowingContext extends PassContext {
    BorrowingContext(ScratchMemory memory, @Nullable Allocator kept) {
      super(memory, kept);
    }

    @Override
    protected Runnable start(Exchange exchange) {
      Tensor[] packed = borrow(InternalCalls.scratchBlocks(world, exchange.transfers()));
      return () -> release(packed);
    }

    @Override
    protected void elementwise(String name, Runnable body, Tensor... touched) {}

    @Override
    protected void forward(AttentionCall call, ForwardResult into) {
      borrowForKernel(kernel.forwardScratchBlocks(call));
    }

    @Override
    protected boolean kernelMerges() {
      return kernel instanceof MergingAttention;
    }

    @Override
    protected void forwardAndMerge(AttentionCall call, ForwardResult merged) {
      borrowForKernel(((MergingAttention) kernel).mergeScratchBlocks(call));
    }

    @Override
    protected void backward(
        AttentionCall call, BackwardInputs upstream, Gradients into, boolean accumulate) {
      borrowForKernel(kernel.backwardScratchBlocks(call, into));
    }

    /** Borrows one call's own blocks, together with those that every call borrows. */
    private void borrowForKernel(long[] blocksOfCall) {
      Tensor[] own = borrow(blocksOfCall);
      release(borrow(kernel.scratchBlocks(problem.shape(), problem.layout(), problem.options())));
      release(own);
    }

    private Tensor[] borrow(long[] blocks) {
      return LongStream.of(blocks).mapToObj(n -> allocate(DType.U8, n)).toArray(Tensor[]::new);
    }
  }
}
