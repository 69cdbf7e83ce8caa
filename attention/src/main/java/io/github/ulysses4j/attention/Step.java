package io.github.ulysses4j.attention;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import org.jspecify.annotations.Nullable;

/** Runs the passes of one problem's {@link Algorithm}, with what all strategies have in common. */
final class Step {
  private final Scheme scheme;
  private final Problem problem;
  private final Algorithm algorithm;

  Step(Scheme scheme, Problem problem) {
    this.scheme = scheme;
    this.problem = problem;
    this.algorithm = scheme.algorithm(problem);
  }

  Problem problem() {
    return problem;
  }

  /** Fails every rank unless all are making this call on this problem. Returns its number. */
  long agree(String call) {
    return problem.options().agree(problem.world(), scheme + " " + call + " (" + problem + ")");
  }

  /** Runs the forward pass. {@code kept} gets what it leaves to a backward pass, if one follows. */
  void forward(Qkv mine, AttentionOutput into, @Nullable TensorArena kept) {
    try (var held = new Held(problem.world().device());
        var scratch = openArena()) {
      forward(new LiveWork(problem, scratch, kept), held.hold(mine), held.hold(into));
    }
  }

  void forward(Work work, Qkv mine, AttentionOutput into) {
    algorithm.forward(work, mine, into);
  }

  void backward(Qkv mine, AttentionOutput output, Tensor dout, Gradients into) {
    try (var held = new Held(problem.world().device());
        var scratch = openArena()) {
      var work = new LiveWork(problem, scratch, null);
      backward(work, held.hold(mine), held.hold(output), held.hold(dout), held.hold(into));
    }
  }

  void backward(Work work, Qkv mine, AttentionOutput output, Tensor dout, Gradients into) {
    Tensor delta = work.allocate(DType.F32, output.lse().shape());
    work.compute(
        "row sums",
        () -> {
          output.writeDelta(dout, delta);
          into.dsinks()
              .ifPresent(
                  d -> output.writeSinkGradient(problem.options().sinks().orElseThrow(), delta, d));
        });
    algorithm.backward(work, mine, new Algorithm.Upstream(dout, output.lse(), delta), into);
  }

  TensorArena openArena() {
    return TensorArena.on(problem.world().device());
  }
}
