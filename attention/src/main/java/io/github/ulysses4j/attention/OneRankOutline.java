package io.github.ulysses4j.attention;

import static io.github.ulysses4j.attention.Sizes.F32;

/** The cost of {@link OneRank}, on all the tokens of a team. */
record OneRankOutline(Team team, int heads) implements Outline {
  @Override
  public void forward(Sketch s) {
    s.attend(team.queries().joined(), team.keys().joined(), heads, false);
  }

  @Override
  public void backward(Sketch s, int dq, int dkv) {
    double rows = (double) team.queries().total() * heads;
    double standIn = dq == F32 ? 0 : s.memory.keys(rows, F32);
    s.touch(rows * s.sizes.key() * F32);
    s.attend(team.queries().joined(), team.keys().joined(), heads, true);
    sumKeyGradients(s, dkv);
    s.narrow(rows * s.sizes.key(), dq);
    s.memory.give(standIn);
  }

  /** Where a GPU's work items share their keys, it sums 16-bit dK and dV in f32 scratch. */
  private void sumKeyGradients(Sketch s, int dkv) {
    long keys = team.keys().total();
    if (dkv != F32
        && s.layer.rates().isGpu()
        && s.layer.backwardItems(team.queries().total(), keys, heads).shareKeys()) {
      double rows = (double) keys * s.layer.kvHeadsOf(heads);
      s.memory.give(s.memory.pair(rows, F32));
      s.touch(rows * s.sizes.pair() * F32);
      s.narrow(rows * s.sizes.pair(), dkv);
    }
  }
}
