package io.github.ulysses4j.attention.testing;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionPass;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.function.UnaryOperator;

/** One rank's attention and its tokens of a case. The test closes it. */
public record RankSetup(
    SequenceParallelAttention attention, TokenLayout layout, CaseTensors mine, TensorArena arena)
    implements AutoCloseable {
  public static RankSetup of(Communicator world, Strategy strategy, CaseInputs inputs) {
    return of(world, Scheme.of(strategy), inputs);
  }

  public static RankSetup of(Communicator world, Scheme scheme, CaseInputs inputs) {
    var attention = SequenceParallelAttention.of(scheme, world);
    return of(
        world, attention, attention.layout(inputs.spec.queries), inputs, StridePattern.CONTIGUOUS);
  }

  /**
   * Copies the rank's tokens to its device with the given strides. No other rank's tokens stay in
   * its pool.
   */
  public static RankSetup of(
      Communicator world,
      SequenceParallelAttention attention,
      TokenLayout queries,
      CaseInputs inputs,
      StridePattern strides) {
    TokenLayout layout = queries.withKeyLength(inputs.spec.keys);
    var arena = TensorArena.on(world.device());
    try (var elsewhere = TensorArena.on(Device.cpu())) {
      var shard =
          CaseTensors.of(inputs, StridePattern.CONTIGUOUS, elsewhere)
              .shard(layout, world.rank(), elsewhere);
      UnaryOperator<Tensor> place = tensor -> strides.copyOf(arena, tensor.dtype(), tensor);
      var mine =
          new CaseTensors(
              place.apply(shard.q()),
              place.apply(shard.k()),
              place.apply(shard.v()),
              place.apply(shard.dout()),
              shard.dlse() == null ? null : place.apply(shard.dlse()),
              inputs.options(arena));
      return new RankSetup(attention, layout, mine, arena);
    }
  }

  public RankSetup withLocalAttention(LocalAttention local) {
    return new RankSetup(attention.withLocalAttention(local), layout, mine, arena);
  }

  public AttentionPass forward() {
    return attention.forward(mine.q(), mine.k(), mine.v(), layout, mine.options(), arena);
  }

  public AttentionOutput forwardOnly() {
    return attention.forwardOnly(mine.q(), mine.k(), mine.v(), layout, mine.options(), arena);
  }

  public Gradients backwardFrom(AttentionOutput saved) {
    if (mine.dlse() != null) {
      return attention.backward(
          mine.q(),
          mine.k(),
          mine.v(),
          saved.out(),
          saved.lse(),
          mine.dout(),
          mine.dlse(),
          layout,
          mine.options(),
          arena);
    }
    return attention.backward(
        mine.q(),
        mine.k(),
        mine.v(),
        saved.out(),
        saved.lse(),
        mine.dout(),
        layout,
        mine.options(),
        arena);
  }

  /** Runs both passes, and frees all that they allocate. */
  public CaseResults step() {
    try (var results = TensorArena.on(arena.device());
        var pass =
            attention.forward(mine.q(), mine.k(), mine.v(), layout, mine.options(), results)) {
      return new CaseResults(
          AttentionOutput.of(pass.out(), pass.lse()),
          mine.dlse() == null
              ? pass.backward(mine.dout())
              : pass.backward(mine.dout(), mine.dlse()));
    }
  }

  @Override
  public void close() {
    arena.close();
  }
}
