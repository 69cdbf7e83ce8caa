package io.github.ulysses4j.cli;

import io.github.ulysses4j.attention.AttentionPass;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.SequenceLayout;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Meter;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** One rank's part of a job: it loads its own tokens, times its passes and checks its results. */
final class RankRun {
  /** The size of the host buffer through which a rank on a GPU loads its inputs. */
  static final long UPLOAD_BYTES = 16 << 20;

  private final Job job;
  private final double pairs;
  private final Communicator world;
  private final LocalAttention kernel;
  private final SequenceParallelAttention attention;
  private final SequenceLayout layout;
  private final Progress progress;
  private final List<PassCost> forward = new ArrayList<>();
  private final List<PassCost> backward = new ArrayList<>();

  /** What one rank measured. The costs are those of the timed repeats, in order. */
  record Outcome(
      String kernel,
      int threads,
      List<PassCost> forward,
      List<PassCost> backward,
      long peakBytes,
      Verdict verdict) {}

  private record Shard(Tensor q, Tensor k, Tensor v, @Nullable Tensor dout) {}

  /** The pairs are the visible ones of the whole job. */
  RankRun(
      Job job,
      double pairs,
      Strategy strategy,
      Communicator world,
      LocalAttention kernel,
      Progress progress) {
    this.job = job;
    this.pairs = pairs;
    this.world = world;
    this.kernel = kernel;
    this.attention = SequenceParallelAttention.of(strategy, world).withLocalAttention(kernel);
    this.layout = job.layoutFor(attention);
    this.progress = progress;
  }

  /** Runs the job, and copies this rank's last results into {@code whole} if there is one. */
  Outcome run(int repeats, @Nullable Results whole) {
    Device device = world.device();
    try (var arena = TensorArena.on(device)) {
      Shard shard = load(arena);
      announce("preparing", 0);
      attention.prepare(job.shape(), layout, job.options());
      device.memory().resetPeak();

      if (repeats > 1) {
        stepAndDiscard(shard, " (warm-up)");
        forward.clear();
        backward.clear();
      }
      for (int repeat = 1; repeat < repeats; repeat++) {
        stepAndDiscard(shard, label(repeat, repeats));
      }
      Results results = step(shard, label(repeats, repeats), arena);
      long peakBytes = device.memory().peakBytes();

      if (whole != null) {
        announce("gathering", 0);
        arena.release(shard.q()); // room for the sum of dsinks, under a tight limit
        results.gatherInto(whole, layout, world);
      }
      return new Outcome(
          kernel.name(), device.workers().threads(), forward, backward, peakBytes, check(results));
    }
  }

  private Shard load(TensorArena arena) {
    announce(job.inputs() instanceof RandomInputs ? "generating" : "loading", 0);
    return new Shard(
        load(Role.Q, arena),
        load(Role.K, arena),
        load(Role.V, arena),
        job.backward() ? load(Role.DOUT, arena) : null);
  }

  /** Returns {@code [batch, seq / ranks, heads, dim]}. */
  private Tensor load(Role role, TensorArena arena) {
    Tensor shard = arena.allocate(job.shape().dtype(), job.shardShape(role, layout, world.rank()));
    for (SequenceLayout.Chunk chunk : Job.layoutOf(role, layout).chunks(world.rank())) {
      Tensor part = shard.slice(1, chunk.localStart(), chunk.length());
      if (isOnGpu()) {
        upload(role, chunk.start(), part);
      } else {
        job.inputs().read(role, chunk.start(), part);
      }
    }
    return shard;
  }

  /** Java cannot write device memory, so the tokens pass through a buffer on the host. */
  private void upload(Role role, long start, Tensor part) {
    long tokens = part.size(1);
    if (tokens == 0) {
      return;
    }
    long piece = Math.clamp(UPLOAD_BYTES / (part.byteSize() / tokens), 1, tokens);
    try (var arena = TensorArena.on(Device.cpu())) {
      Tensor buffer = arena.allocate(part.dtype(), part.slice(1, 0, piece).shape());
      for (long done = 0; done < tokens; done += piece) {
        Tensor staged = buffer.slice(1, 0, Math.min(piece, tokens - done));
        job.inputs().read(role, start + done, staged);
        part.slice(1, done, staged.size(1)).copyFrom(staged);
      }
    }
  }

  private boolean isOnGpu() {
    return world.device() instanceof CudaDevice;
  }

  private void stepAndDiscard(Shard shard, String label) {
    try (var arena = TensorArena.on(world.device())) {
      var _ = step(shard, label, arena);
    }
  }

  private Results step(Shard shard, String label, TensorArena arena) {
    Supplier<AttentionPass> start =
        () -> attention.forward(shard.q(), shard.k(), shard.v(), layout, job.options(), arena);
    try (AttentionPass pass = timed("forward" + label, forward, start)) {
      Tensor dout = shard.dout();
      Gradients gradients =
          dout == null ? null : timed("backward" + label, backward, () -> pass.backward(dout));
      return new Results(pass.out(), pass.lse(), gradients);
    }
  }

  /** The barriers keep other work, of any rank, out of the time. */
  private <T> T timed(String phase, List<PassCost> costs, Supplier<T> pass) {
    world.device().synchronize();
    world.barrier().await();
    announce(phase, isOnGpu() ? 0 : pairs); // a GPU's kernel reports no progress
    Meter before = world.meter();
    long start = System.nanoTime();
    T result = pass.get();
    world.device().synchronize(); // also lets the meter see every wait of the stream
    long nanos = System.nanoTime() - start;
    Meter cost = world.meter().since(before);
    world.barrier().await();
    costs.add(new PassCost(nanos, cost.communicationNanos(), cost.bytesSent()));
    return result;
  }

  private Verdict check(Results results) {
    if (!(job.inputs() instanceof RandomInputs inputs)) {
      return Verdict.NOTHING_CHECKED;
    }
    announce("checking against float64", 0);
    return new SampledCheck(job, inputs, layout, world.rank(), results).run(pairs);
  }

  private void announce(String phase, double work) {
    if (world.rank() == 0) {
      progress.begin(phase, work);
    }
  }

  private static String label(int repeat, int repeats) {
    return repeats == 1 ? "" : " (" + repeat + " of " + repeats + ")";
  }
}
