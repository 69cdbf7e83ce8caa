package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.Stopwatch.Timing;
import io.github.ulysses4j.attention.internal.Checks;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.collectives.internal.Agreements;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.TensorArena;
import java.math.BigDecimal;
import java.math.MathContext;
import java.util.Arrays;
import java.util.Map;
import java.util.function.Function;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;

/** Measures the figures of {@link Hardware} on running ranks. Each rank makes one, and runs it. */
final class Calibration {
  /** A CPU is probed this often, so that some round is likely to be left in peace. */
  private static final int CPU_ROUNDS = 3;

  /** Most of any prediction rests on the kernel's rate, so its probe is the longest. */
  private static final double KERNEL_SECONDS = 0.05;

  /** A window so short that a row costs little but its overhead. */
  private static final int SHORT_WINDOW = 63;

  /** In shorter rows a score costs up to twice as much as in those that are worth predicting. */
  private static final long SCORE_TOKENS = 2048;

  /** Ranks share a device if working together slows each by more than this. */
  private static final double SHARING = 1.4;

  /** How often a call that is too short to time is repeated. */
  private static final int REPEATS = 8;

  private static final AttentionOptions CAUSAL = AttentionOptions.causal();

  private final Communicator world;
  private final Probes probes;
  private final Stopwatch watch;
  private final boolean gpu;
  private final int node;
  private final Map<Figure, Double> figures = Figure.usual();

  /**
   * The most bytes of a probe's largest tensor: more than a cache, but never much of the memory.
   */
  private final long room;

  private int sharers = 1;

  Calibration(Communicator world, AttentionShape shape, int ranksPerNode) {
    Checks.require(
        ranksPerNode >= 1,
        "There are %d ranks in a node, but there must be at least 1.",
        ranksPerNode);
    world.agree("measure the hardware (" + shape + ")");
    this.world = world;
    probes = new Probes(world.device(), shape);
    watch = new Stopwatch(world);
    gpu = world.device() instanceof CudaDevice;
    node = (int) Math.min(world.size(), watch.everyones(ranksPerNode)[0]);
    double usual = gpu ? 256 << 20 : Math.max(1 << 20, (64 << 20) / node);
    room = (long) Math.min(usual, freeBytes() / 12);
  }

  Hardware run() {
    probes.warmUp();
    sharers = sharesDevices() ? node : 1;
    for (int round = 0; round < (gpu ? 1 : CPU_ROUNDS); round++) {
      measureAttention();
      measureMatmul();
      measureMemory();
      if (!gpu) {
        measureScores();
      }
      measureLinks();
    }
    world.device().memory().trim();
    read(Figure.GPU, gpu ? 1 : 0);
    read(Figure.SHARED, sharers > 1 || (world.size() == 1 && !gpu) ? 1 : 0);
    read(Figure.MEMORY, freeBytes() * (gpu ? 1 : sharers));
    read(Figure.NODE_RANKS, node == world.size() && !gpu ? Figure.Unit.COUNT.most : node);
    read(Figure.DIM, Math.ceilDiv(probes.shape.dim() + probes.shape.valueDim(), 2));
    return new Hardware("local", figures);
  }

  /** Returns what the poorest rank has left. */
  private double freeBytes() {
    MemoryPool pool = world.device().memory();
    long free = pool.limit() - pool.liveBytes();
    if (world.device() instanceof CudaDevice device) {
      free = Math.min(free, device.context().freeMemory() + pool.cachedBytes());
    }
    return Arrays.stream(watch.everyones((double) free)).min().orElseThrow();
  }

  private boolean sharesDevices() {
    if (node == 1) {
      return false;
    }
    long tokens = Math.max(64, forward().size() / 2);
    Function<TensorArena, Runnable> probe = arena -> probes.forward(tokens, CAUSAL, arena);
    double alone = watch.time("alone", world.rank() == 0 ? probe : _ -> () -> {});
    return watch.time("together", probe) > SHARING * alone;
  }

  private Timing forward() {
    long most = room / probes.tokenBytes();
    return watch.grow(
        "attention", 64, most, KERNEL_SECONDS, (n, arena) -> probes.forward(n, CAUSAL, arena));
  }

  /** A long mask gives the rate, and a short one what a row costs beyond its pairs. */
  private void measureAttention() {
    Timing forward = forward();
    long tokens = forward.size();
    AttentionOptions window = CAUSAL.withWindow(SHORT_WINDOW, 0);
    double backward =
        watch.time("backward " + tokens, arena -> probes.backward(tokens, CAUSAL, arena));
    long rows = Math.clamp(room / probes.tokenBytes(), tokens, 4 * tokens); // they are cheap
    double narrow =
        (watch.time("narrow " + rows, arena -> probes.forward(rows, window, arena))
                + watch.time(
                    "narrow backward " + rows, arena -> probes.backward(rows, window, arena)))
            * (double) tokens
            / (double) rows;
    double launches = watch.time("launches", arena -> repeated(probes.forward(1, CAUSAL, arena)));

    double wideKeys = (double) (tokens + 1) / 2;
    double narrowKeys = Math.min(wideKeys / 2, SHORT_WINDOW);
    double ratio = Math.min(0.9, narrow / (forward.seconds() + backward));
    double edge = Math.max(0, (ratio * wideKeys - narrowKeys) / (1 - ratio));
    AttentionShape shape = probes.shape;
    double flops =
        2 * (wideKeys + edge) * tokens * shape.heads() * (shape.dim() + shape.valueDim()) * sharers;
    read(Figure.EDGE_KEYS, edge);
    read(Figure.FORWARD, flops / forward.seconds());
    read(Figure.BACKWARD, 2.5 * flops / backward);
    read(Figure.LAUNCH, launches / REPEATS / sharers);
  }

  private void measureMatmul() {
    long width = Math.clamp((long) Math.sqrt(room / 4.0), 1, gpu ? 4096 : 512);
    Timing timing =
        watch.grow(
            "matmul", 16, room / (4 * width), (n, arena) -> probes.products(n, width, arena));
    read(Figure.MATMUL, 6.0 * width * width * timing.size() * sharers / timing.seconds());
  }

  private void measureMemory() {
    double rate = bandwidth(DType.F32);
    read(Figure.BANDWIDTH, rate);
    if (probes.shape.dtype() != DType.F32) {
      read(Figure.CONVERSION, bandwidth(probes.shape.dtype()));
    }
    if (node == 1) { // there is no link to measure, so a copy stands in
      read(Figure.NODE_BANDWIDTH, rate / 2);
      read(Figure.NODE_PEER_BANDWIDTH, rate / 2);
    }
    if (!gpu) {
      read(Figure.HOST_BANDWIDTH, rate / 2);
    }
  }

  private double bandwidth(DType dtype) {
    long most = room / probes.tokenBytes();
    Timing timing =
        watch.grow("memory " + dtype, 64, most, (n, arena) -> probes.sumAndCopy(n, dtype, arena));
    return probes.sumAndCopyBytes(timing.size(), dtype) * sharers / timing.seconds();
  }

  /** Times colai, which does not use the kernel. */
  private void measureScores() {
    int heads = Probes.SCORE_HEADS;
    long most = (long) Math.sqrt((double) room / Float.BYTES / heads);
    long tokens = Math.clamp(most, 1, SCORE_TOKENS);
    try (var alone = Communicator.alone(world.device())) {
      double forward = watch.time("scores", arena -> probes.scores(alone, tokens, false, arena));
      double both = watch.time("both passes", arena -> probes.scores(alone, tokens, true, arena));
      double scores = (double) heads * tokens * tokens * sharers;
      read(Figure.SCORES_FORWARD, forward / scores);
      read(Figure.SCORES_BACKWARD, Math.max(both - forward, both / 4) / scores);
    }
  }

  private void measureLinks() {
    int size = world.size();
    int me = world.rank();
    if (node > 1) {
      int first = me / node * node;
      int here = Math.min(node, size - first);
      int next = first + (me - first + 1) % here;
      int previous = first + Math.floorMod(me - first - 1, here);
      Link one = link("neighbour", 1, r -> r == next, r -> r == previous);
      IntPredicate near = r -> r / node == me / node;
      Link all = node == 2 ? one : link("node", node - 1, near, near);
      read(Figure.NODE_LATENCY, one.latency());
      read(Figure.NODE_PEER_BANDWIDTH, one.rate());
      read(Figure.NODE_BANDWIDTH, all.rate());
      read(Figure.MESSAGE, Math.max(0, all.latency() - one.latency()) / Math.max(1, node - 2));
    }
    if (node < size) {
      Link one = link("next node", 1, r -> r == (me + node) % size, r -> (r + node) % size == me);
      IntPredicate far = r -> r / node != me / node;
      read(Figure.NETWORK_LATENCY, one.latency());
      read(Figure.NETWORK_BANDWIDTH, one.rate());
      read(Figure.NETWORK_SHARE, link("network", size - node, far, far).rate() / one.rate());
    }
  }

  private record Link(double latency, double rate) {}

  /** Times an exchange with some peers, of whom rank 0 has this many. */
  private Link link(String name, int peers, IntPredicate to, IntPredicate from) {
    double latency = watch.time(name, arena -> repeated(exchange(64, to, from, arena))) / REPEATS;
    Timing timing =
        watch.grow(name, 4096, room / peers, (n, arena) -> exchange(n, to, from, arena));
    double seconds = Math.max(timing.seconds() - latency, timing.seconds() / 2);
    return new Link(latency, (double) timing.size() * peers / seconds);
  }

  private Runnable exchange(long bytes, IntPredicate to, IntPredicate from, TensorArena arena) {
    var transfers = new Transfers();
    for (int peer : IntStream.range(0, world.size()).filter(r -> r != world.rank()).toArray()) {
      if (to.test(peer)) {
        transfers.sendAuxiliary(peer, arena.allocate(DType.F32, bytes / 4).fill(0));
      }
      if (from.test(peer)) {
        transfers.receive(peer, arena.allocate(DType.F32, bytes / 4));
      }
    }
    return () -> Agreements.RANKS.exchangeAgreed(world, transfers).await();
  }

  private static Runnable repeated(Runnable work) {
    return () -> IntStream.range(0, REPEATS).forEach(_ -> work.run());
  }

  /** Takes a value in bytes, FLOPs and seconds, and keeps the digits that mean something. */
  private void read(Figure figure, double value) {
    Figure.Unit unit = figure.unit;
    double bounded = Math.clamp(value / unit.scale, unit.least, unit.most);
    double rounded = BigDecimal.valueOf(bounded).round(new MathContext(4)).doubleValue();
    figures.put(figure, unit == Figure.Unit.COUNT ? bounded : rounded);
  }
}
