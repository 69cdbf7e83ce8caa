package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.internal.TensorLeases;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.attention.strategy.AttentionStep;
import io.github.ulysses4j.attention.strategy.DevicePassContext;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * Checks the arguments of a step's passes, has the ranks agree on them, and then runs the passes.
 */
final class CheckedStep {
  final Communicator world;
  private final LocalAttention kernel;
  private final Scheme scheme;
  private final AttentionProblem problem;
  private final Qkv shard;
  private final AttentionStep step;

  CheckedStep(
      Communicator world,
      LocalAttention kernel,
      Scheme scheme,
      AttentionProblem problem,
      Qkv shard) {
    this.world = world;
    this.kernel = kernel;
    this.scheme = scheme;
    this.problem = problem;
    this.shard = shard;
    step = new AttentionStep(scheme, problem);
  }

  AttentionOutput allocateOutput(TensorArena arena) {
    return problem.allocateOutput(arena::allocate).asOutput();
  }

  Gradients allocateGradients(TensorArena arena) {
    return problem.allocateGradients(arena::allocate);
  }

  AttentionOutput forwardOnly(AttentionOutput into) {
    forward(into, null);
    return into;
  }

  /**
   * Runs the forward pass, and returns a number for it that is the same on all ranks.
   *
   * @param kept holds what the pass leaves to a backward pass, if one can follow
   */
  long forward(AttentionOutput into, @Nullable TensorArena kept) {
    checkForward(problem, shard, into);
    long number = agree("forward");
    try (var leases = new TensorLeases(world.device());
        var context = new DevicePassContext(world, kernel, kept)) {
      step.forward(context, leases.hold(shard), leases.hold(into));
    }
    return number;
  }

  static void checkForward(AttentionProblem problem, Qkv shard, AttentionOutput into) {
    into.checkWritable(problem.shape().dtype(), problem.outShape());
    Checks.type("out", into.out(), problem.shape().dtype());
    AliasCheck.checkForward(shard, problem.options(), into);
  }

  Gradients backwardFromSaved(
      Tensor out, Tensor lse, Tensor dout, @Nullable Tensor dlse, Gradients into) {
    return backward("backward from saved tensors", AttentionOutput.of(out, lse), dout, dlse, into);
  }

  /** Runs the backward pass. All ranks must give the same description of the call. */
  Gradients backward(
      String call, AttentionOutput output, Tensor dout, @Nullable Tensor dlse, Gradients into) {
    checkBackward(output, dout, dlse, into);
    agree(into.dbias().isPresent() ? call + ", with dbias" : call);
    try (var leases = new TensorLeases(world.device());
        var context = new DevicePassContext(world, kernel, null)) {
      step.backward(
          context,
          leases.hold(shard),
          leases.hold(output),
          leases.hold(dout),
          dlse == null ? null : leases.hold(dlse),
          leases.hold(into));
    }
    return into;
  }

  private void checkBackward(
      AttentionOutput output, Tensor dout, @Nullable Tensor dlse, Gradients into) {
    DType dtype = problem.shape().dtype();
    AttentionShape.checkInputs(shard);
    output.check();
    Checks.rows("out", output.out(), problem.outShape());
    Checks.rows("dout", dout, problem.outShape());
    Checks.type("dout", dout, dtype);
    into.checkWritable(shard, problem.options());
    var read = new HashMap<>(Map.of("dout", dout, "out", output.out(), "lse", output.lse()));
    if (dlse != null) {
      Checks.statistics("dlse", dlse, dout);
      Checks.require(
          scheme.strategy() != Strategy.COLAI,
          "There is a dlse, but the colai strategy takes no gradient through the lse."
              + " Any other strategy does.");
      read.put("dlse", dlse);
    }
    AliasCheck.checkBackward(shard, problem.options(), read, into);
    Checks.type("dq", into.dq(), dtype);
    Checks.type("dk", into.dk(), dtype);
    Checks.type("dv", into.dv(), dtype);
    Checks.require(
        into.dsinks().isEmpty() || problem.options().sinks().isPresent(),
        "There is a tensor for dsinks, but the options have no sinks. Leave out one or add the other.");
  }

  /**
   * Fails every rank unless all are making this call on this problem. Returns the call's number.
   */
  private long agree(String call) {
    return problem.options().agree(world, scheme + " " + call + " (" + problem + ")");
  }
}
