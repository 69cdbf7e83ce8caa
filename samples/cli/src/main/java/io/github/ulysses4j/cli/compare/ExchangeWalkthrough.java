package io.github.ulysses4j.cli.compare;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionPass;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.cli.compare.LabelRecordingKernel.Holding;
import io.github.ulysses4j.cli.console.JsonOutput;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Which tokens and heads each rank holds before and after each exchange, read from the tensors of a
 * small forward and backward pass. The pass runs on CPU threads, since a strategy moves the same
 * rows on any device and transport.
 */
record ExchangeWalkthrough(Size size, List<Step> steps) {
  private static final int MAX_RANKS = 8;
  private static final int MAX_HEADS = 16;
  private static final int TOKENS_PER_RANK = 4;
  private static final int MIN_TOKENS = 16;

  /** The problem that ran. */
  record Size(int ranks, int tokens, int heads, int kvHeads, boolean causal) {
    /** Returns a size with the job's ranks and heads, reduced to what the picture has room for. */
    static Size like(AttentionShape shape, int ranks, boolean causal) {
      int shown = Math.min(ranks, MAX_RANKS);
      int heads = Math.min(shape.heads(), MAX_HEADS);
      int kvHeads =
          heads == shape.heads()
              ? shape.kvHeads()
              : Integer.highestOneBit(Math.max(1, heads / (shape.heads() / shape.kvHeads())));
      int tokens = Math.max(MIN_TOKENS, TOKENS_PER_RANK * shown);
      return new Size(shown, tokens, heads, kvHeads, causal);
    }
  }

  enum Stage {
    INPUTS,
    FORWARD,
    OUTPUT,
    BACKWARD,
    GRADIENTS
  }

  /** One moment, with what each rank holds then. */
  record Step(Stage stage, List<Holding> ranks) {}

  private record RankHistory(
      Holding inputs,
      List<Holding> forward,
      Holding output,
      List<Holding> backward,
      Holding gradients) {}

  /** Runs a variant that {@linkplain SweepVariant#usesKernel uses the kernel}. */
  static ExchangeWalkthrough record(SweepVariant variant, Size size) {
    boolean ringFits = size.ranks() % variant.scheme().givenRingSize().orElse(1) == 0;
    SweepVariant shown = ringFits ? variant : SweepVariant.of(variant.scheme().strategy());
    List<RankHistory> histories = Ranks.call(size.ranks(), world -> run(world, shown, size));

    var steps = new ArrayList<Step>();
    addRounds(steps, Stage.INPUTS, histories, history -> List.of(history.inputs()));
    addRounds(steps, Stage.FORWARD, histories, RankHistory::forward);
    addRounds(steps, Stage.OUTPUT, histories, history -> List.of(history.output()));
    addRounds(steps, Stage.BACKWARD, histories, RankHistory::backward);
    addRounds(steps, Stage.GRADIENTS, histories, history -> List.of(history.gradients()));
    return new ExchangeWalkthrough(size, List.copyOf(steps));
  }

  private static RankHistory run(Communicator world, SweepVariant variant, Size size) {
    try (Communicator group = variant.sequenceGroup(world);
        var arena = TensorArena.on(world.device())) {
      var kernel = new LabelRecordingKernel(world);
      var attention = variant.attention(group).withLocalAttention(kernel);
      TokenLayout layout = attention.layout(size.tokens());
      Tensor q = TokenLabels.shard(layout, group.rank(), size.heads(), world.rank(), arena);
      Tensor k = TokenLabels.shard(layout, group.rank(), size.kvHeads(), world.rank(), arena);
      AttentionOptions mask = size.causal() ? AttentionOptions.causal() : AttentionOptions.full();

      try (AttentionPass pass = attention.forward(q, k, arena.copyOf(k), layout, mask, arena)) {
        List<Holding> forward = kernel.takeRounds();
        Gradients gradients = pass.backward(arena.copyOf(q));
        return new RankHistory(
            Holding.of(q, k),
            forward,
            new Holding(TokenLabels.read(pass.out()), List.of()),
            kernel.takeRounds(),
            Holding.of(gradients.dq(), gradients.dk()));
      }
    }
  }

  /** Adds a step for each round. A rank that has fewer rounds is idle in the last ones. */
  private static void addRounds(
      List<Step> steps,
      Stage stage,
      List<RankHistory> histories,
      Function<RankHistory, List<Holding>> rounds) {
    List<List<Holding>> byRank = histories.stream().map(rounds).toList();
    int most = byRank.stream().mapToInt(List::size).max().orElseThrow();
    for (int round = 0; round < most; round++) {
      var ranks = new ArrayList<Holding>();
      for (List<Holding> held : byRank) {
        ranks.add(round < held.size() ? held.get(round) : Holding.NOTHING);
      }
      steps.add(new Step(stage, List.copyOf(ranks)));
    }
  }

  Map<String, @Nullable Object> json() {
    var json = JsonOutput.object();
    json.put("ranks", size.ranks());
    json.put("tokens", size.tokens());
    json.put("heads", size.heads());
    json.put("kvHeads", size.kvHeads());
    json.put("causal", size.causal());
    json.put("steps", steps.stream().map(this::json).toList());
    return json;
  }

  private Map<String, @Nullable Object> json(Step step) {
    List<Holding> ranks = step.ranks();
    var json = JsonOutput.object();
    json.put("stage", Text.name(step.stage()));
    json.put("queries", ranks.stream().map(held -> grid(held.queries(), size.heads())).toList());
    json.put("keys", ranks.stream().map(held -> grid(held.keys(), size.kvHeads())).toList());
    return json;
  }

  /**
   * Returns a character for each token of each head: its source rank, or a dot if it is not held.
   */
  private String grid(List<TokenLabels.Label> labels, int heads) {
    char[] cells = new char[heads * size.tokens()];
    Arrays.fill(cells, '.');
    for (TokenLabels.Label label : labels) {
      cells[label.head() * size.tokens() + label.token()] =
          Character.forDigit(label.sourceRank(), 10);
    }
    return new String(cells);
  }
}
