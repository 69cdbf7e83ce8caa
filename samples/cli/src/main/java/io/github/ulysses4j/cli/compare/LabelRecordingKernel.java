package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/**
 * Replaces the attention kernel on one rank, and records the {@link TokenLabels} of the rows that a
 * strategy passes in. It copies the labels into its results, so their way back to the source rank
 * can be followed too.
 */
final class LabelRecordingKernel implements LocalAttention {
  private final Communicator world;
  private final List<Holding> rounds = new ArrayList<>();
  private long callsSeen = -1;

  /** The rows that a rank holds of the query side (Q, the output, dQ) and of the key side. */
  record Holding(List<TokenLabels.Label> queries, List<TokenLabels.Label> keys) {
    static final Holding NOTHING = new Holding(List.of(), List.of());

    static Holding of(Tensor queries, Tensor keys) {
      return new Holding(TokenLabels.read(queries), TokenLabels.read(keys));
    }
  }

  LabelRecordingKernel(Communicator world) {
    this.world = world;
  }

  /**
   * Returns and clears the recorded rows, grouped in rounds. A round ends when this rank starts a
   * collective call, or when the kernel gets rows from different ranks than before.
   */
  List<Holding> takeRounds() {
    List<Holding> taken = List.copyOf(rounds);
    rounds.clear();
    callsSeen = -1;
    return taken;
  }

  @Override
  public void forward(AttentionCall call, AttentionOutput into) {
    note(call);
    into.out().copyFrom(call.q());
    into.lse().fill(0);
  }

  @Override
  public void backward(
      AttentionCall call, Tensor dout, Tensor lse, Tensor delta, Gradients into, boolean add) {
    note(call);
    pass(into.dq(), dout, add);
    pass(into.dk(), call.k(), add);
    pass(into.dv(), call.v(), add);
  }

  private static void pass(Tensor gradient, Tensor labels, boolean add) {
    var _ = add ? gradient.add(labels) : gradient.copyFrom(labels);
  }

  private void note(AttentionCall call) {
    Holding given = Holding.of(call.q(), call.k());
    long calls = world.meter().calls();
    if (calls != callsSeen || hasOtherSources(given, rounds.getLast())) {
      callsSeen = calls;
      rounds.add(new Holding(new ArrayList<>(), new ArrayList<>()));
    }
    rounds.getLast().queries().addAll(given.queries());
    rounds.getLast().keys().addAll(given.keys());
  }

  private static boolean hasOtherSources(Holding given, Holding round) {
    return Collections.disjoint(sourceRanks(given.queries()), sourceRanks(round.queries()))
        || Collections.disjoint(sourceRanks(given.keys()), sourceRanks(round.keys()));
  }

  private static List<Integer> sourceRanks(List<TokenLabels.Label> labels) {
    return labels.stream().map(TokenLabels.Label::sourceRank).distinct().toList();
  }
}
