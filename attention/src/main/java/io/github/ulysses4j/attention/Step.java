package io.github.ulysses4j.attention;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.memory.internal.LoopGuard;
import java.util.function.Supplier;

/** Runs the phases of one problem's {@link Algorithm}, with what all strategies have in common. */
final class Step {
  private final Strategy strategy;
  private final Problem problem;
  private final Algorithm algorithm;

  Step(Strategy strategy, Problem problem) {
    this.strategy = strategy;
    this.problem = problem;
    this.algorithm =
        problem.world().size() == 1
            ? new OneRank(problem)
            : switch (strategy) {
              case ULYSSES -> new Ulysses(problem);
              case RING -> new Ring(problem);
            };
  }

  Problem problem() {
    return problem;
  }

  /** Fails every rank unless all are making this call on this problem. */
  void agree(String call) {
    problem.world().agree(strategy + " " + call + " (" + problem + ")");
  }

  Algorithm.Staging planStaging(Qkv mine, Allocator kept) {
    return algorithm.stage(mine, kept);
  }

  Runnable planForward(Qkv staged, AttentionOutput into, Allocator scratch) {
    return algorithm.forward(staged, into, scratch);
  }

  Runnable planBackward(
      Qkv staged, AttentionOutput output, Tensor dout, Gradients into, Allocator scratch) {
    Tensor delta = scratch.allocate(DType.F32, output.lse().shape());
    var upstream = new Algorithm.Upstream(dout, output.lse(), delta);
    Runnable backward = algorithm.backward(staged, upstream, into, scratch);
    return () -> {
      output.delta(dout, delta);
      into.dsinks()
          .ifPresent(d -> output.sinkGradient(problem.options().sinks().orElseThrow(), delta, d));
      backward.run();
    };
  }

  Qkv stage(Qkv mine, TensorArena kept) {
    Algorithm.Staging staging = planStaging(mine, kept::allocate);
    staging.work().run();
    return staging.staged();
  }

  void forward(Qkv staged, AttentionOutput into) {
    try (var held = new Held(problem.world().device());
        var scratch = openArena()) {
      planForward(held.hold(staged), held.hold(into), scratch::allocate).run();
    }
  }

  void backward(Qkv staged, AttentionOutput output, Tensor dout, Gradients into) {
    try (var held = new Held(problem.world().device());
        var scratch = openArena()) {
      planBackward(
              held.hold(staged),
              held.hold(output),
              held.hold(dout),
              held.hold(into),
              scratch::allocate)
          .run();
    }
  }

  TensorArena openArena() {
    return TensorArena.on(problem.world().device());
  }

  /**
   * Runs a rank's part of a collective call. If it throws, the peers fail too, instead of waiting.
   * The rank at fault keeps its own exception; the others get one that names it.
   */
  static <T> T collectively(Communicator world, Supplier<T> part) {
    try {
      return LoopGuard.during(world::checkHealthy, part);
    } catch (RankFailedException e) {
      throw e;
    } catch (RuntimeException | Error e) {
      if (world.size() > 1) {
        RankFailedException first = world.abort(e);
        if (!e.equals(first.getCause())) {
          throw first;
        }
      }
      throw e;
    }
  }
}
