package io.github.ulysses4j.attention.cost;

import io.github.ulysses4j.attention.AttentionPass;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.internal.Allocator;
import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.strategy.AttentionStep;
import io.github.ulysses4j.attention.strategy.PassContext;
import io.github.ulysses4j.attention.strategy.PassContext.ScratchMemory;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Runs one rank's step without computing or sending anything. It allocates and frees exactly what
 * the real step would, in the same order.
 *
 * @param throughPass whether the backward pass uses what an {@link AttentionPass} kept, or starts
 *     from saved tensors
 */
record DryRun(Scheme scheme, AttentionProblem problem, boolean throughPass) {
  /**
   * Runs the forward pass and, if the shape has one, the backward pass.
   *
   * @param inputs allocates Q, K, V and dO
   * @param memory allocates everything else
   * @param contexts opens a pass, given the allocator for what it keeps
   */
  void run(
      Allocator inputs, ScratchMemory memory, Function<@Nullable Allocator, PassContext> contexts) {
    var results = new ArrayList<Tensor>();
    Allocator resultArena =
        (dtype, shape) -> {
          results.add(memory.allocate(dtype, shape));
          return results.getLast();
        };
    var step = new AttentionStep(scheme, problem);
    Qkv shard = problem.allocateInputs(inputs);
    boolean hasBackward = problem.shape().hasBackward();
    Tensor dout = hasBackward ? inputs.allocate(problem.shape().dtype(), problem.outShape()) : null;

    ForwardResult output = problem.allocateOutput(resultArena);
    compareOptions(memory);
    try (var context = contexts.apply(throughPass && hasBackward ? resultArena : null)) {
      step.forward(context, shard, output);
    }
    if (dout != null) {
      Gradients gradients = problem.allocateGradients(resultArena);
      compareOptions(memory);
      try (var context = contexts.apply(null)) {
        step.backward(context, shard, output, dout, null, gradients);
      }
    }
    results.forEach(memory::release);
  }

  /** Before a pass, the ranks compare digests of the options' tensors. */
  private void compareOptions(ScratchMemory memory) {
    if (problem.digests() > 0 && problem.layout().ranks() > 1) {
      memory.release(memory.allocate(DType.I64, problem.layout().ranks(), problem.digests()));
    }
  }
}
