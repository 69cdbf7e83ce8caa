package io.github.ulysses4j.jmh.support;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionPass;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;

/**
 * A training step of attention, on random inputs that are sharded across some ranks. It keeps the
 * whole sequence on the host to check the results, and closes the ranks when it is closed.
 */
public final class ShardedStep {
  public final List<AttentionTensors> shards = new ArrayList<>();
  private final TensorArena host = TensorArena.on(Device.cpu());
  private final CausalWorkload work;
  private final AttentionTensors whole;
  private final AttentionOptions options;
  private final BenchmarkRanks world;
  private final List<SequenceParallelAttention> attentions;
  private final TokenLayout layout;

  public ShardedStep(
      CausalWorkload work,
      BenchmarkRanks world,
      Function<Communicator, SequenceParallelAttention> attention) {
    this.work = work;
    whole = AttentionTensors.random(work, host);
    options = work.options();
    this.world = world;
    attentions = world.ranks().stream().map(attention).toList();
    layout = attentions.getFirst().layout(work.seq());
    for (Communicator rank : world.ranks()) {
      shards.add(whole.shard(layout, rank.rank(), world.arenaOf(rank)));
      attentions.get(rank.rank()).prepare(work.shape(), layout, options);
    }
  }

  /** Runs a forward and a backward pass on every rank, and waits for the devices to finish. */
  public void run() {
    world.run(this::step);
  }

  private void step(Communicator rank) {
    SequenceParallelAttention attention = attentions.get(rank.rank());
    AttentionTensors mine = shards.get(rank.rank());
    try (AttentionPass pass =
        attention.forward(mine.q(), mine.k(), mine.v(), layout, options, mine.output())) {
      pass.backward(mine.dout(), mine.gradients());
    }
    rank.device().synchronize();
  }

  /** Throws {@link WrongResultException} unless a step has run and was right. */
  public void check() {
    for (int rank = 0; rank < shards.size(); rank++) {
      shards.get(rank).unshard(layout, rank, whole);
    }
    Float64Check.check(work, whole, /* backward= */ true);
  }

  public void close() {
    world.close();
    host.close();
  }

  public void checkAndClose() {
    try {
      check();
    } finally {
      close();
    }
  }
}
