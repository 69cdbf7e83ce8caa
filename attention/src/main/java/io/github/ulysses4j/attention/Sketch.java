package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.TokenLayout.Chunk;
import io.github.ulysses4j.attention.internal.BackwardItems;
import java.util.ArrayList;
import java.util.List;

/**
 * One rank's pass, as an {@link Outline} draws it: a row of phases, in each of which its transfers
 * run beside its compute. Every rank's sketch has the same phases.
 */
final class Sketch {
  final Layer layer;
  final int rank;
  final Sizes sizes;
  final Footprint memory;
  final List<Phase> phases = new ArrayList<>();

  double flops;
  double nodeBytes;
  double networkBytes;
  double nodeMessages;
  double networkMessages;

  /** What the forward pass leaves to the backward pass. */
  double keptBytes;

  /**
   * What is being priced.
   *
   * @param density the share of pairs that a block mask leaves
   * @param keeps whether the backward pass goes through an {@link AttentionPass}
   * @param exact whether every round of a ring is counted, however long it is
   */
  record Layer(
      Rates rates,
      AttentionShape shape,
      TokenLayout layout,
      AttentionOptions options,
      Reach reach,
      double density,
      boolean keeps,
      boolean exact) {
    /** Counts the visible pairs of all heads and batch rows. */
    double pairs() {
      var all =
          new Reach.Block(
              new Chunk(0, layout.length(), 0), new Chunk(0, layout.keys().length(), 0));
      return shape.heads() * density * reach.pairs(all, shape.batch());
    }

    /** Returns whether a rank's chunks are strided even when they have all heads. */
    boolean hasStridedChunks() {
      return shape.batch() > 1 && layout.chunks(0).size() > 1;
    }

    /** Returns the KV heads that so many consecutive query heads use, at least. */
    int kvHeadsOf(int heads) {
      return Math.ceilDiv(heads, shape.heads() / shape.kvHeads());
    }

    /** Returns how a GPU would divide a backward call on so many queries, keys and query heads. */
    BackwardItems backwardItems(long queries, long keys, int heads) {
      var call = new BackwardItems.Sizes(shape.batch(), queries, keys, heads, kvHeadsOf(heads));
      return BackwardItems.of(shape.dtype(), call, options, rates.units());
    }

    Layer withEveryRound() {
      return new Layer(rates, shape, layout, options, reach, density, keeps, true);
    }
  }

  /** Seconds of compute, of busy links, and of what the transfers take of the device itself. */
  static final class Phase {
    final int repeats;
    double compute;
    double links;
    double copies;
    double packing;

    Phase(int repeats) {
      this.repeats = repeats;
    }

    /** Packing and the links take turns; the copies are the links' own reads and writes. */
    double transfer() {
      return packing + Math.max(links, copies);
    }
  }

  Sketch(Layer layer, int rank) {
    this.layer = layer;
    this.rank = rank;
    sizes = Sizes.of(layer.shape());
    memory = new Footprint(sizes);
    phase();
  }

  /** Starts a phase once all of the last one has ended. */
  void phase() {
    phase(1);
  }

  void phase(int repeats) {
    phases.add(new Phase(repeats));
  }

  /** Adds a kernel call for each block, and returns how many queries the calls had in all. */
  double attend(List<Chunk> queries, List<Chunk> keys, int heads, boolean backward) {
    AttentionShape shape = layer.shape();
    double tokens = 0;
    for (Reach.Block block : layer.reach().between(queries, keys)) {
      double pairs = heads * layer.density() * layer.reach().pairs(block, shape.batch());
      double rows = (double) block.queries().length() * heads * (double) shape.batch();
      if (rows > 0) {
        long keysHere = block.keys().length();
        double seconds =
            backward
                ? layer
                    .rates()
                    .backward(
                        shape,
                        pairs,
                        rows,
                        layer.backwardItems(block.queries().length(), keysHere, heads))
                : layer.rates().forward(shape, pairs, rows);
        compute(seconds, pairs * (shape.dim() + shape.valueDim()) * (backward ? 5 : 2));
      }
      tokens += (double) block.queries().length();
    }
    return tokens;
  }

  /** As {@link #attend}, forward, with each block's result merged into an earlier one. */
  void attendAndMerge(List<Chunk> queries, List<Chunk> keys, int heads) {
    add(attend(queries, keys, heads, false) * heads * sizes.value(), Sizes.F32);
  }

  void compute(double seconds, double work) {
    Phase now = phases.getLast();
    now.compute += seconds;
    flops += work * now.repeats;
  }

  /** Adds a pass that reads and writes this many bytes in all. */
  void touch(double bytes) {
    compute(layer.rates().memory(bytes), 0);
  }

  /** Adds one tensor to another. */
  void add(double elements, int element) {
    compute(layer.rates().memory(3 * elements * element, element), 0);
  }

  /** Takes room for a term from each member, adds them up, and returns the bytes taken. */
  double sumTerms(int members, double elements, int element) {
    add(members * elements, element);
    return memory.takeEach(members, elements * element);
  }

  /** Turns f32 into elements of this size, unless that is f32. */
  void narrow(double elements, int element) {
    if (element != Sizes.F32) {
      compute(layer.rates().memory(elements * (Sizes.F32 + element), element), 0);
    }
  }

  /** Adds an exchange. A rank's exchanges run one after another. */
  void move(Traffic traffic) {
    Phase now = phases.getLast();
    now.links += layer.rates().links(traffic);
    now.copies += layer.rates().copies(traffic);
    now.packing += layer.rates().memory(2 * traffic.packed());
    nodeBytes += traffic.sentNear() * now.repeats;
    networkBytes += traffic.sentFar() * now.repeats;
    nodeMessages += (double) traffic.messagesNear() * now.repeats;
    networkMessages += (double) traffic.messagesFar() * now.repeats;
  }

  /** Adds an exchange beside which nothing computes. */
  void await(Traffic traffic) {
    phase();
    move(traffic);
    phase();
  }

  /** Takes what NCCL packs an exchange in. Other transports need next to nothing. */
  double pack(Traffic traffic) {
    return layer.rates().isGpu() ? memory.take(traffic.packed()) : 0;
  }

  boolean isNear(Team team, int member) {
    int node = layer.rates().nodeRanks();
    return team.rankOf(member) / node == rank / node;
  }

  Spread spread(Team team, Tokens tokens) {
    return Spread.ofTokens(team, tokens, layer.rates().nodeRanks());
  }

  Spread spread(Team team, int heads) {
    return Spread.ofEqual(team, heads, layer.rates().nodeRanks());
  }

  /** Ends a forward pass's use of memory that a backward pass can use again. */
  void keepOrGive(double bytes) {
    if (layer.keeps()) {
      keptBytes += bytes;
    } else {
      memory.give(bytes);
    }
  }
}
