package io.github.ulysses4j.attention;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Handle;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.collectives.internal.Agreements;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import org.jspecify.annotations.Nullable;

/** Carries a pass out, on the problem's communicator and device. */
final class LiveWork extends Work {
  private final Communicator world;

  /** An arena as a {@link Store}. */
  record ArenaStore(TensorArena arena) implements Store {
    @Override
    public Tensor allocate(DType dtype, long... shape) {
      return arena.allocate(dtype, shape);
    }

    @Override
    public void release(Tensor tensor) {
      arena.release(tensor);
    }
  }

  LiveWork(Problem problem, TensorArena scratch, @Nullable TensorArena kept) {
    super(problem, new ArenaStore(scratch), kept == null ? null : kept::allocate);
    world = problem.world();
  }

  @Override
  Runnable issue(Transfers transfers, boolean allToAll) {
    Handle handle =
        allToAll ? world.allToAll(transfers) : Agreements.RANKS.exchangeAgreed(world, transfers);
    return handle::await;
  }

  @Override
  void compute(String name, Runnable body) {
    try (var _ = world.span(name)) {
      body.run();
    }
  }

  @Override
  void kernel(String name, Runnable body) {
    compute(name, body);
  }
}
