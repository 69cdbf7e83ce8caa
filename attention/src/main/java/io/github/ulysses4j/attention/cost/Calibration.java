package io.github.ulysses4j.attention.cost;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.cost.CollectiveStopwatch.Timing;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.collectives.internal.InternalCalls;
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
public final class Calibration {
  /**
   * A CPU is probed in this many rounds, so that other processes are unlikely to disturb them all.
   */
  private static final int CPU_ROUNDS = 3;

  /** Most of any prediction rests on the kernel's rate, so its probe is the longest. */
  private static final double KERNEL_SECONDS = 0.05;

  /** A window so short that a row's time is mostly its fixed overhead. */
  private static final int SHORT_WINDOW = 63;

  /**
   * The length for timing colai. In shorter rows, a score costs up to twice as much as in real
   * ones.
   */
  private static final long SCORE_TOKENS = 2048;

  /**
   * Ranks count as sharing a device if running at the same time slows them by more than this
   * factor.
   */
  private static final double SHARING = 1.4;

  /** How often a call that is too short to time is repeated. */
  private static final int REPEATS = 8;

  private static final AttentionOptions CAUSAL = AttentionOptions.causal();

  private final Communicator world;
  private final CalibrationProbes probes;
  private final CollectiveStopwatch watch;
  private final boolean gpu;
  private final int nodeRanks;
  private final Map<HardwareKey, Double> figures = HardwareKey.defaults();

  /**
   * The size of a probe's largest tensor: larger than the caches, but a small part of the memory.
   */
  private final long probeBytes;

  private int ranksPerDevice = 1;

  public Calibration(Communicator world, AttentionShape shape, int ranksPerNode) {
    Checks.require(
        ranksPerNode >= 1,
        "There are %d ranks in a node, but there must be at least 1.",
        ranksPerNode);
    world.agree("measure the hardware (" + shape + ")");
    this.world = world;
    probes = new CalibrationProbes(world.device(), shape);
    watch = new CollectiveStopwatch(world);
    gpu = world.device() instanceof CudaDevice;
    nodeRanks = (int) Math.min(world.size(), watch.gather(ranksPerNode)[0]);
    double usual = gpu ? 256 << 20 : Math.max(1 << 20, (64 << 20) / nodeRanks);
    probeBytes = (long) Math.min(usual, freeBytes() / 12);
  }

  public HardwareSpec run() {
    probes.warmUp();
    ranksPerDevice = sharesDevices() ? nodeRanks : 1;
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
    record(HardwareKey.GPU, gpu ? 1 : 0);
    if (world.device() instanceof CudaDevice device) {
      record(HardwareKey.UNITS, watch.gather(device.gpu().multiprocessors())[0]);
    }
    record(HardwareKey.SHARED, ranksPerDevice > 1 || (world.size() == 1 && !gpu) ? 1 : 0);
    record(HardwareKey.MEMORY, freeBytes() * (gpu ? 1 : ranksPerDevice));
    record(
        HardwareKey.NODE_RANKS,
        nodeRanks == world.size() && !gpu ? HardwareKey.Unit.COUNT.most : nodeRanks);
    record(HardwareKey.DIM, Math.ceilDiv(probes.shape.dim() + probes.shape.valueDim(), 2));
    return new HardwareSpec("local", figures);
  }

  /** Returns the free memory of the rank that has least. */
  private double freeBytes() {
    MemoryPool pool = world.device().memory();
    long free = pool.limit() - pool.liveBytes();
    if (world.device() instanceof CudaDevice device) {
      free = Math.min(free, device.context().freeMemory() + pool.cachedBytes());
    }
    return Arrays.stream(watch.gather((double) free)).min().orElseThrow();
  }

  private boolean sharesDevices() {
    if (nodeRanks == 1) {
      return false;
    }
    long tokens = Math.max(64, forward().size() / 2);
    Function<TensorArena, Runnable> probe = arena -> probes.forward(tokens, CAUSAL, arena);
    double alone = watch.time("alone", world.rank() == 0 ? probe : _ -> () -> {});
    return watch.time("together", probe) > SHARING * alone;
  }

  private Timing forward() {
    long most = probeBytes / probes.tokenBytes();
    return watch.grow(
        "attention", 64, most, KERNEL_SECONDS, (n, arena) -> probes.forward(n, CAUSAL, arena));
  }

  /** A causal mask gives the kernel's rate, and a short window gives the overhead of a row. */
  private void measureAttention() {
    Timing forward = forward();
    long tokens = forward.size();
    AttentionOptions window = CAUSAL.withWindow(SHORT_WINDOW, 0);
    double backward =
        watch.time("backward " + tokens, arena -> probes.backward(tokens, CAUSAL, arena));
    long rows =
        Math.clamp(
            probeBytes / probes.tokenBytes(),
            tokens,
            4 * tokens); // rows under the window are cheap
    double narrow =
        (watch.time("narrow " + rows, arena -> probes.forward(rows, window, arena))
                + watch.time(
                    "narrow backward " + rows, arena -> probes.backward(rows, window, arena)))
            * (double) tokens
            / (double) rows;
    double launches = watch.time("launches", arena -> repeated(probes.forward(1, CAUSAL, arena)));

    // A row takes time in proportion to its visible keys plus the overhead, "edge". So the ratio of
    // the two times is (narrowKeys + edge) / (wideKeys + edge), which is solved for the overhead.
    double wideKeys = (double) (tokens + 1) / 2;
    double narrowKeys = Math.min(wideKeys / 2, SHORT_WINDOW);
    double ratio = Math.min(0.9, narrow / (forward.seconds() + backward));
    double edge = Math.max(0, (ratio * wideKeys - narrowKeys) / (1 - ratio));
    AttentionShape shape = probes.shape;
    double flops =
        2
            * (wideKeys + edge)
            * tokens
            * shape.heads()
            * (shape.dim() + shape.valueDim())
            * ranksPerDevice;
    record(HardwareKey.EDGE_KEYS, edge);
    record(HardwareKey.FORWARD, flops / forward.seconds());
    record(HardwareKey.BACKWARD, HardwareRates.BACKWARD_FLOPS * flops / backward);
    record(HardwareKey.LAUNCH, launches / REPEATS / ranksPerDevice);
  }

  private void measureMatmul() {
    long width = Math.clamp((long) Math.sqrt(probeBytes / 4.0), 1, gpu ? 4096 : 512);
    Timing timing =
        watch.grow(
            "matmul", 16, probeBytes / (4 * width), (n, arena) -> probes.products(n, width, arena));
    record(
        HardwareKey.MATMUL,
        6.0 * width * width * timing.size() * ranksPerDevice / timing.seconds());
  }

  private void measureMemory() {
    double rate = bandwidth(DType.F32);
    record(HardwareKey.BANDWIDTH, rate);
    if (probes.shape.dtype() != DType.F32) {
      record(HardwareKey.CONVERSION, bandwidth(probes.shape.dtype()));
    }
    if (nodeRanks == 1) { // there is no link to measure, so a copy's speed is used
      record(HardwareKey.NODE_BANDWIDTH, rate / 2);
      record(HardwareKey.NODE_PEER_BANDWIDTH, rate / 2);
    }
    if (!gpu) {
      record(HardwareKey.HOST_BANDWIDTH, rate / 2);
    }
  }

  private double bandwidth(DType dtype) {
    long most = probeBytes / probes.tokenBytes();
    Timing timing =
        watch.grow("memory " + dtype, 64, most, (n, arena) -> probes.sumAndCopy(n, dtype, arena));
    return probes.sumAndCopyBytes(timing.size(), dtype) * ranksPerDevice / timing.seconds();
  }

  /** Times colai, which does not use the kernel. */
  private void measureScores() {
    int heads = CalibrationProbes.SCORE_HEADS;
    long most = (long) Math.sqrt((double) probeBytes / Float.BYTES / heads);
    long tokens = Math.clamp(most, 1, SCORE_TOKENS);
    try (var alone = Communicator.alone(world.device())) {
      double forward = watch.time("scores", arena -> probes.scores(alone, tokens, false, arena));
      double both = watch.time("both passes", arena -> probes.scores(alone, tokens, true, arena));
      double scores = (double) heads * tokens * tokens * ranksPerDevice;
      record(HardwareKey.SCORES_FORWARD, forward / scores);
      record(HardwareKey.SCORES_BACKWARD, Math.max(both - forward, both / 4) / scores);
    }
  }

  private void measureLinks() {
    int size = world.size();
    int me = world.rank();
    if (nodeRanks > 1) {
      int first = me / nodeRanks * nodeRanks;
      int here = Math.min(nodeRanks, size - first);
      int next = first + (me - first + 1) % here;
      int previous = first + Math.floorMod(me - first - 1, here);
      LinkSpeed one = link("neighbour", 1, r -> r == next, r -> r == previous);
      IntPredicate near = r -> r / nodeRanks == me / nodeRanks;
      LinkSpeed all = nodeRanks == 2 ? one : link("node", nodeRanks - 1, near, near);
      record(HardwareKey.NODE_LATENCY, one.latency());
      record(HardwareKey.NODE_PEER_BANDWIDTH, one.rate());
      record(HardwareKey.NODE_BANDWIDTH, all.rate());
      record(
          HardwareKey.MESSAGE,
          Math.max(0, all.latency() - one.latency()) / Math.max(1, nodeRanks - 2));
    }
    if (nodeRanks < size) {
      LinkSpeed one =
          link(
              "next node", 1, r -> r == (me + nodeRanks) % size, r -> (r + nodeRanks) % size == me);
      IntPredicate far = r -> r / nodeRanks != me / nodeRanks;
      record(HardwareKey.NETWORK_LATENCY, one.latency());
      record(HardwareKey.NETWORK_BANDWIDTH, one.rate());
      record(
          HardwareKey.NETWORK_SHARE,
          link("network", size - nodeRanks, far, far).rate() / one.rate());
    }
  }

  private record LinkSpeed(double latency, double rate) {}

  /** Times an exchange with the chosen peers. {@code peers} is how many rank 0 has. */
  private LinkSpeed link(String name, int peers, IntPredicate to, IntPredicate from) {
    double latency = watch.time(name, arena -> repeated(exchange(64, to, from, arena))) / REPEATS;
    Timing timing =
        watch.grow(name, 4096, probeBytes / peers, (n, arena) -> exchange(n, to, from, arena));
    double seconds = Math.max(timing.seconds() - latency, timing.seconds() / 2);
    return new LinkSpeed(latency, (double) timing.size() * peers / seconds);
  }

  private Runnable exchange(long bytes, IntPredicate to, IntPredicate from, TensorArena arena) {
    var transfers = new Transfers();
    for (int peer : IntStream.range(0, world.size()).filter(r -> r != world.rank()).toArray()) {
      if (to.test(peer)) {
        InternalCalls.sendAuxiliary(transfers, peer, arena.allocate(DType.F32, bytes / 4).fill(0));
      }
      if (from.test(peer)) {
        transfers.receive(peer, arena.allocate(DType.F32, bytes / 4));
      }
    }
    return () -> InternalCalls.exchangeAgreed(world, transfers).await();
  }

  private static Runnable repeated(Runnable work) {
    return () -> IntStream.range(0, REPEATS).forEach(_ -> work.run());
  }

  /** Stores a value that is in bytes, FLOPs and seconds, rounded to four digits. */
  private void record(HardwareKey figure, double value) {
    HardwareKey.Unit unit = figure.unit;
    double bounded = Math.clamp(value / unit.scale, unit.least, unit.most);
    double rounded = BigDecimal.valueOf(bounded).round(new MathContext(4)).doubleValue();
    figures.put(figure, unit == HardwareKey.Unit.COUNT ? bounded : rounded);
  }
}
