package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.cost.StepMemory;
import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Placement;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.System.Logger.Level;
import java.util.Objects;
import java.util.function.Function;

/**
 * Exact attention over a sequence that is split across the ranks of a communicator, which is known
 * as sequence parallelism or context parallelism.
 *
 * <p>Each rank passes its own tokens, as the {@link TokenLayout} assigns them:
 *
 * <ul>
 *   <li>{@code q}: {@code [batch, seq / ranks, heads, dim]}
 *   <li>{@code k}: {@code [batch, keys / ranks, kvHeads, dim]}
 *   <li>{@code v}: {@code [batch, keys / ranks, kvHeads, valueDim]}
 * </ul>
 *
 * <p>They are all f32, all bf16 or all f16, with any strides that leave {@code dim} contiguous. On
 * a GPU they belong to the communicator's own device, whose stream does the work. Results have the
 * same type. A result that shares memory with an input is refused.
 *
 * <p>Forward and backward calls are collective: every rank makes the same ones, in the same order.
 * The ranks compare shapes, layout, options, the values of a block mask and of sinks, and a sample
 * of a dense mask and a bias. If one rank throws or disagrees, the others get a {@link
 * io.github.ulysses4j.collectives.RankFailedException} that names it, and the communicator can no
 * longer be used. A communicator of one rank stays usable. An exception from outside these calls,
 * such as from {@link AttentionOutput#of}, reaches no peer: try again, or pass it to {@link
 * Communicator#abort}.
 *
 * <p>This object is immutable and keeps nothing between calls, so one serves every layer. It
 * borrows the communicator, and like the communicator it is used by one thread at a time.
 */
public final class SequenceParallelAttention {
  private static final System.Logger LOG =
      System.getLogger(SequenceParallelAttention.class.getName());

  private final Scheme scheme;
  private final Communicator world;
  private final LocalAttention local;

  private SequenceParallelAttention(Scheme scheme, Communicator world, LocalAttention local) {
    scheme.checkFits(world.size());
    this.scheme = scheme;
    this.world = world;
    this.local = Objects.requireNonNull(local, "local");
  }

  /**
   * Returns attention by this strategy, with the library's kernel for the communicator's device.
   */
  public static SequenceParallelAttention of(Strategy strategy, Communicator world) {
    return of(Scheme.of(strategy), world);
  }

  /**
   * As {@link #of(Strategy, Communicator)}, with the scheme's settings.
   *
   * @throws IllegalArgumentException if its ring size does not divide the ranks
   */
  public static SequenceParallelAttention of(Scheme scheme, Communicator world) {
    return new SequenceParallelAttention(scheme, world, LocalAttention.on(world.device()));
  }

  /**
   * Returns attention by the scheme that is predicted to be quickest for this layer, of those that
   * fit the ranks' memory. It is collective, and takes a few seconds to {@link Hardware#measure
   * measure} the devices and links. Rank 0 chooses for all, and logs what and why. Get the layout
   * from the result.
   */
  public static SequenceParallelAttention auto(
      Communicator world, AttentionShape shape, long length, AttentionOptions options) {
    return of(CollectiveCall.run(world, () -> choose(world, shape, length, options)), world);
  }

  private static Scheme choose(
      Communicator world, AttentionShape shape, long length, AttentionOptions options) {
    var _ = options.problem(world.rank(), shape, TokenLayout.contiguous(length, world.size()));
    world.agree("choose a scheme for " + length + " tokens (" + shape + "; " + options + ")");
    if (world.size() == 1) {
      return Scheme.of(Strategy.ULYSSES);
    }
    var model = CostModel.of(Hardware.measure(world, shape, ranksPerNode(world)), world.size());
    return model.choose(
        world,
        CostModel.choices(shape, world.size(), options),
        scheme -> model.layer(scheme, shape, scheme.layout(length, world.size()), options),
        costs ->
            LOG.log(
                Level.INFO, "Chose {0}. The predictions: {1}", costs.getFirst().scheme(), costs));
  }

  /** A launcher's variables describe this communicator only if it has all of the job's ranks. */
  private static int ranksPerNode(Communicator world) {
    try {
      return Placement.fromEnvironment()
          .filter(placement -> placement.size() == world.size())
          .map(Placement::localSize)
          .orElse(world.size());
    } catch (IllegalStateException _) {
      return world.size(); // the variables are inconsistent, so they did not connect these ranks
    }
  }

  /** Returns attention by {@link Strategy#ULYSSES}. */
  public static SequenceParallelAttention ulysses(Communicator world) {
    return of(Strategy.ULYSSES, world);
  }

  /** Returns attention by {@link Strategy#RING}. */
  public static SequenceParallelAttention ring(Communicator world) {
    return of(Strategy.RING, world);
  }

  /** Returns attention by {@link Strategy#USP}, {@link Scheme#withRingSize with this ring size}. */
  public static SequenceParallelAttention usp(Communicator world, int ringSize) {
    Scheme usp = Scheme.of(Strategy.USP);
    usp.checkRing(ringSize, world.size());
    return of(usp.withRingSize(ringSize), world);
  }

  /** Returns the strategy with its settings. */
  public Scheme scheme() {
    return scheme;
  }

  /** Returns the scheme's {@link Scheme#ringSize ring size} for this shape and these ranks. */
  public int ringSize(AttentionShape shape) {
    return scheme.ringSize(shape, world.size());
  }

  /** Returns the same strategy over another one-rank attention. */
  public SequenceParallelAttention withLocalAttention(LocalAttention local) {
    return new SequenceParallelAttention(scheme, world, local);
  }

  /**
   * Returns the layout that suits the strategy: zigzag for {@code RING}, {@code USP} and {@code
   * ALLGATHER}, and contiguous for the others or where the {@link Scheme} says so.
   */
  public TokenLayout layout(long length) {
    return scheme.layout(length, world.size());
  }

  /**
   * Returns the most pool memory that a forward and backward pass hold on this rank: their scratch,
   * the output and the gradients, but not q, k, v and dout. The scratch includes what the kernel
   * borrows, and what the communicator borrows for packing if the caller's tensors are contiguous
   * and in native memory. It allocates nothing.
   */
  public long stepBytes(AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    return new StepMemory(world, local, scheme, problem(shape, layout, options)).count();
  }

  /**
   * Gets the kernel ready and reserves a step's memory, so that the first step is nearly as quick
   * as later ones and asks the system for none. Call it after allocating the inputs, which would
   * otherwise take the reserved memory. It is optional, and not collective. Under a memory limit
   * too tight to keep the buffers of both passes cached, each pass still replaces those of the
   * other.
   *
   * <p>On a GPU, a step is then only queued: it does not wait for the device.
   *
   * @return the {@link #stepBytes}
   * @throws io.github.ulysses4j.memory.MemoryLimitException if a step cannot fit
   */
  public long prepare(AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    var memory = new StepMemory(world, local, scheme, problem(shape, layout, options));
    long bytes = memory.checkFits();
    local.prepare(shape, layout, options); // first, since its allocations could evict the reserve
    memory.reserve();
    return bytes;
  }

  /** Runs a forward pass that a backward pass can follow. Its results belong to the arena. */
  public AttentionPass forward(
      Tensor q,
      Tensor k,
      Tensor v,
      TokenLayout layout,
      AttentionOptions options,
      TensorArena arena) {
    return collectively(
        q,
        k,
        v,
        layout,
        options,
        step -> new AttentionPass(step, step.allocateOutput(arena), arena));
  }

  /** Runs a forward pass that a backward pass can follow, into the caller's tensors. */
  public AttentionPass forward(
      Tensor q,
      Tensor k,
      Tensor v,
      TokenLayout layout,
      AttentionOptions options,
      AttentionOutput into) {
    return collectively(q, k, v, layout, options, step -> new AttentionPass(step, into, null));
  }

  /** Runs a forward pass and keeps nothing: for inference, or where the caller saves tensors. */
  public AttentionOutput forwardOnly(
      Tensor q,
      Tensor k,
      Tensor v,
      TokenLayout layout,
      AttentionOptions options,
      TensorArena arena) {
    return collectively(
        q, k, v, layout, options, step -> step.forwardOnly(step.allocateOutput(arena)));
  }

  /** Runs a forward pass into the caller's tensors, keeps nothing, and returns them. */
  public AttentionOutput forwardOnly(
      Tensor q,
      Tensor k,
      Tensor v,
      TokenLayout layout,
      AttentionOptions options,
      AttentionOutput into) {
    return collectively(q, k, v, layout, options, step -> step.forwardOnly(into));
  }

  /**
   * Runs a backward pass from saved tensors alone. It gives the same bits as {@link
   * AttentionPass#backward}; Ulysses exchanges q, k and v again. The gradients belong to the arena.
   * The layout and options must equal those of the forward pass, which nothing here can check.
   */
  public Gradients backward(
      Tensor q,
      Tensor k,
      Tensor v,
      Tensor out,
      Tensor lse,
      Tensor dout,
      TokenLayout layout,
      AttentionOptions options,
      TensorArena arena) {
    return collectively(
        q,
        k,
        v,
        layout,
        options,
        step -> step.backwardFromSaved(out, lse, dout, null, step.allocateGradients(arena)));
  }

  /** Runs a backward pass from saved tensors alone, into the caller's tensors, and returns them. */
  public Gradients backward(
      Tensor q,
      Tensor k,
      Tensor v,
      Tensor out,
      Tensor lse,
      Tensor dout,
      TokenLayout layout,
      AttentionOptions options,
      Gradients into) {
    return collectively(
        q, k, v, layout, options, step -> step.backwardFromSaved(out, lse, dout, null, into));
  }

  /**
   * Runs a backward pass from saved tensors, for a loss that also depends on the lse. The gradients
   * belong to the arena.
   *
   * @param dlse the gradient of {@code lse}, in its shape and type
   */
  public Gradients backward(
      Tensor q,
      Tensor k,
      Tensor v,
      Tensor out,
      Tensor lse,
      Tensor dout,
      Tensor dlse,
      TokenLayout layout,
      AttentionOptions options,
      TensorArena arena) {
    return collectively(
        q,
        k,
        v,
        layout,
        options,
        step -> step.backwardFromSaved(out, lse, dout, dlse, step.allocateGradients(arena)));
  }

  /** Runs a backward pass with a gradient through the lse, into the caller's tensors. */
  public Gradients backward(
      Tensor q,
      Tensor k,
      Tensor v,
      Tensor out,
      Tensor lse,
      Tensor dout,
      Tensor dlse,
      TokenLayout layout,
      AttentionOptions options,
      Gradients into) {
    return collectively(
        q, k, v, layout, options, step -> step.backwardFromSaved(out, lse, dout, dlse, into));
  }

  private <T> T collectively(
      Tensor q,
      Tensor k,
      Tensor v,
      TokenLayout layout,
      AttentionOptions options,
      Function<CheckedStep, T> call) {
    return CollectiveCall.run(
        world,
        () -> {
          var shard = new Qkv(q, k, v);
          AttentionProblem problem = problem(AttentionShape.of(q, k, v), layout, options);
          layout.checkShards(shard, world.rank());
          return call.apply(new CheckedStep(world, local, scheme, problem, shard));
        });
  }

  private AttentionProblem problem(
      AttentionShape shape, TokenLayout layout, AttentionOptions options) {
    layout.checkRanks(world);
    AttentionProblem problem = options.problem(world.rank(), shape, layout);
    scheme.checkSupports(world.device());
    scheme.checkSupports(options);
    return problem;
  }
}
