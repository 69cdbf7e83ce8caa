package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.Work.Store;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryLimitException;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.memory.internal.ByteSizes;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** Counts or reserves the memory of a forward and backward pass, by running both dry. */
record StepMemory(Scheme scheme, Problem problem) {
  /** Returns the most that a step holds at once, beyond its inputs. */
  long count() {
    var counter = new Counter();
    runDry(counter);
    return counter.peak;
  }

  /** Returns the {@link #count}, or throws if the pool's limit has no room for it. */
  long checkFits() {
    long needed = count();
    MemoryPool pool = problem.world().device().memory();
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
  void reserve() {
    try (var arena = TensorArena.on(problem.world().device())) {
      runDry(new LiveWork.ArenaStore(arena));
    }
  }

  private void runDry(Store store) {
    runDry(store, false);
    if (problem.shape().hasBackward()) {
      runDry(store, true);
    }
  }

  private void runDry(Store store, boolean throughPass) {
    Qkv mine = problem.allocateInputs(Tensor::placeholder);
    Tensor dout = Tensor.placeholder(problem.shape().dtype(), problem.outShape());
    var step = new Step(scheme, problem);
    try (var results = new DryWork(problem, store, null)) {
      AttentionOutput output = problem.allocateOutput(results);
      compareOptions(store);
      try (var work = new DryWork(problem, store, throughPass ? results : null)) {
        step.forward(work, mine, output);
      }
      if (problem.shape().hasBackward()) {
        try (var work = new DryWork(problem, store, null)) {
          Gradients gradients = problem.allocateGradients(results);
          compareOptions(store);
          step.backward(work, mine, output, dout, gradients);
        }
      }
    }
  }

  /** {@link Step#agree} borrows a digest for each rank and each tensor of the options. */
  private void compareOptions(Store store) {
    int tensors = problem.options().tensors().size();
    if (tensors > 0 && problem.world().size() > 1) {
      store.release(store.allocate(DType.I64, problem.world().size(), tensors));
    }
  }

  /** Takes and frees memory as the live work would, with what kernel and communicator borrow. */
  private static final class DryWork extends Work {
    DryWork(Problem problem, Store store, @Nullable Allocator kept) {
      super(problem, store, kept);
    }

    @Override
    Runnable issue(Transfers transfers, boolean allToAll) {
      Tensor[] loan = borrow(problem.world().scratchBlocks(transfers));
      return () -> release(loan);
    }

    @Override
    void compute(String name, Runnable body) {}

    @Override
    void kernel(String name, Runnable body) {
      release(
          borrow(
              problem.local().scratchBlocks(problem.shape(), problem.layout(), problem.options())));
    }

    @Override
    void backward(AttentionCall call, Algorithm.Upstream up, Gradients into, boolean accumulate) {
      Tensor[] sums = borrow(problem.local().backwardScratchBlocks(call, into));
      super.backward(call, up, into, accumulate);
      release(sums);
    }

    private Tensor[] borrow(long[] blocks) {
      return LongStream.of(blocks).mapToObj(n -> allocate(DType.U8, n)).toArray(Tensor[]::new);
    }
  }

  private static final class Counter implements Store {
    private long live;
    private long peak;

    @Override
    public Tensor allocate(DType dtype, long... shape) {
      Tensor tensor = Tensor.placeholder(dtype, shape);
      live += MemoryPool.blockSize(tensor.byteSize());
      peak = live < 0 ? Long.MAX_VALUE : Math.max(peak, live);
      return tensor;
    }

    @Override
    public void release(Tensor tensor) {
      live -= MemoryPool.blockSize(tensor.byteSize());
    }
  }
}
