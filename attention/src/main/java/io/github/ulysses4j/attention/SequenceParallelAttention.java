package io.github.ulysses4j.attention;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.Objects;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Exact attention over a sequence that is split across the ranks of a communicator.
 *
 * <p>Each rank passes its own tokens, as the {@link SequenceLayout} deals them:
 *
 * <ul>
 *   <li>{@code q}: {@code [batch, seq / ranks, heads, dim]}
 *   <li>{@code k}: {@code [batch, keys / ranks, kvHeads, dim]}
 *   <li>{@code v}: {@code [batch, keys / ranks, kvHeads, valueDim]}
 * </ul>
 *
 * <p>They are all f32, all bf16 or all f16, with any strides that leave {@code dim} contiguous.
 * Results have the same type, and must not share memory with inputs.
 *
 * <p>Forward and backward calls are collective: every rank makes the same ones, in the same order.
 * If one rank throws or disagrees, the others get a {@link
 * io.github.ulysses4j.collectives.RankFailedException} that names it, and the communicator is
 * spent.
 *
 * <p>This object is immutable and keeps nothing between calls, so one serves every layer. It
 * borrows the communicator, and is used by one thread at a time, as that is.
 */
public final class SequenceParallelAttention {
  private final Strategy strategy;
  private final Communicator world;
  private final LocalAttention local;

  private SequenceParallelAttention(Strategy strategy, Communicator world, LocalAttention local) {
    this.strategy = Objects.requireNonNull(strategy, "strategy");
    this.world = world;
    this.local = Objects.requireNonNull(local, "local");
  }

  /**
   * Returns attention by this strategy, with the library's kernel for the communicator's device.
   */
  public static SequenceParallelAttention of(Strategy strategy, Communicator world) {
    return new SequenceParallelAttention(strategy, world, LocalAttention.on(world.device()));
  }

  /** Returns attention by {@link Strategy#ULYSSES}. */
  public static SequenceParallelAttention ulysses(Communicator world) {
    return of(Strategy.ULYSSES, world);
  }

  /** Returns attention by {@link Strategy#RING}. */
  public static SequenceParallelAttention ring(Communicator world) {
    return of(Strategy.RING, world);
  }

  /** Returns the same strategy over another one-rank attention. */
  public SequenceParallelAttention withLocalAttention(LocalAttention local) {
    return new SequenceParallelAttention(strategy, world, local);
  }

  /** Returns the layout that suits the strategy: contiguous for Ulysses, zigzag for a ring. */
  public SequenceLayout layout(long length) {
    return switch (strategy) {
      case ULYSSES -> SequenceLayout.contiguous(length, world.size());
      case RING -> SequenceLayout.zigzag(length, world.size());
    };
  }

  /**
   * Returns the most pool memory that a forward and backward pass hold on this rank: their scratch,
   * the output and the gradients, but not q, k, v and dout. The scratch includes what the kernel
   * borrows, and what the communicator borrows for packing if the caller's tensors are contiguous.
   * It allocates nothing.
   */
  public long stepBytes(AttentionShape shape, SequenceLayout layout, AttentionOptions options) {
    return StepMemory.count(new Step(strategy, new Problem(world, local, shape, layout, options)));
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
  public long prepare(AttentionShape shape, SequenceLayout layout, AttentionOptions options) {
    var step = new Step(strategy, new Problem(world, local, shape, layout, options));
    long bytes = StepMemory.checkFits(step);
    local.prepare(shape, layout, options); // first, or what it allocates could evict the reserve
    StepMemory.reserve(step);
    return bytes;
  }

  /** Runs a forward pass that a backward pass can follow. Its results belong to the arena. */
  public AttentionPass forward(
      Tensor q,
      Tensor k,
      Tensor v,
      SequenceLayout layout,
      AttentionOptions options,
      TensorArena arena) {
    var mine = new Qkv(q, k, v);
    return collectively(
        mine,
        layout,
        options,
        step -> pass(step, mine, step.problem().allocateOutput(arena::allocate), arena));
  }

  /** Runs a forward pass that a backward pass can follow, into the caller's tensors. */
  public AttentionPass forward(
      Tensor q,
      Tensor k,
      Tensor v,
      SequenceLayout layout,
      AttentionOptions options,
      AttentionOutput into) {
    var mine = new Qkv(q, k, v);
    return collectively(mine, layout, options, step -> pass(step, mine, into, null));
  }

  /** Runs a forward pass and keeps nothing: for inference, or where the caller saves tensors. */
  public AttentionOutput forwardOnly(
      Tensor q,
      Tensor k,
      Tensor v,
      SequenceLayout layout,
      AttentionOptions options,
      TensorArena arena) {
    try (AttentionPass pass = forward(q, k, v, layout, options, arena)) {
      return AttentionOutput.of(pass.out(), pass.lse());
    }
  }

  /** Runs a forward pass into the caller's tensors, keeps nothing, and returns them. */
  public AttentionOutput forwardOnly(
      Tensor q,
      Tensor k,
      Tensor v,
      SequenceLayout layout,
      AttentionOptions options,
      AttentionOutput into) {
    forward(q, k, v, layout, options, into).close();
    return into;
  }

  /**
   * Runs a backward pass from saved tensors alone. It gives the same bits as {@link
   * AttentionPass#backward}; Ulysses exchanges q, k and v again. The gradients belong to the arena.
   */
  public Gradients backward(
      Tensor q,
      Tensor k,
      Tensor v,
      Tensor out,
      Tensor lse,
      Tensor dout,
      SequenceLayout layout,
      AttentionOptions options,
      TensorArena arena) {
    var mine = new Qkv(q, k, v);
    return collectively(
        mine,
        layout,
        options,
        step ->
            restage(step, mine, out, lse, dout, step.problem().allocateGradients(arena::allocate)));
  }

  /** Runs a backward pass from saved tensors alone, into the caller's tensors, and returns them. */
  public Gradients backward(
      Tensor q,
      Tensor k,
      Tensor v,
      Tensor out,
      Tensor lse,
      Tensor dout,
      SequenceLayout layout,
      AttentionOptions options,
      Gradients into) {
    var mine = new Qkv(q, k, v);
    return collectively(mine, layout, options, step -> restage(step, mine, out, lse, dout, into));
  }

  private <T> T collectively(
      Qkv mine, SequenceLayout layout, AttentionOptions options, Function<Step, T> call) {
    return Step.collectively(
        world,
        () -> call.apply(new Step(strategy, Problem.of(world, local, mine, layout, options))));
  }

  private static AttentionPass pass(
      Step step, Qkv mine, AttentionOutput into, @Nullable TensorArena results) {
    step.problem().checkForward(mine, into);
    step.agree("forward");
    TensorArena kept = step.openArena();
    try {
      Qkv staged = step.stage(mine, kept);
      step.forward(staged, into);
      return new AttentionPass(step, mine, staged, into, kept, results == null ? kept : results);
    } catch (RuntimeException | Error e) {
      kept.close();
      throw e;
    }
  }

  private static Gradients restage(
      Step step, Qkv mine, Tensor out, Tensor lse, Tensor dout, Gradients into) {
    var output = AttentionOutput.of(out, lse);
    step.problem().checkBackward(mine, output, dout, into);
    step.agree("backward from saved tensors");
    try (TensorArena kept = step.openArena()) {
      step.backward(step.stage(mine, kept), output, dout, into);
    }
    return into;
  }
}
