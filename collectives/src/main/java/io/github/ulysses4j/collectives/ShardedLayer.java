package io.github.ulysses4j.collectives;

import io.github.ulysses4j.collectives.internal.InternalCalls;
import io.github.ulysses4j.collectives.queue.CollectivePrograms;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/**
 * One layer of {@link ShardedParameters}: a flat vector of weights, and its gradient.
 *
 * <p>{@link #prefetch}, {@link #gather}, {@link #gradient}, {@link #release} and {@link #publish}
 * are collective: every rank makes the same calls in the same order, even one that has no tokens.
 *
 * <p>The parameters own it and its tensors. The thread that makes the rank's calls uses it.
 */
public final class ShardedLayer {
  /**
   * The gradient is reduce-scattered in this many pieces, because a sum borrows scratch memory for
   * all of its terms. A quarter of the f32 gradient is smaller than the weights that were released
   * just before, even if those have 16 bits.
   */
  private static final int PIECES = 4;

  private final Communicator group;

  /**
   * The layer's number. It is part of each call's text, so that ranks in two different layers of
   * equal size get an error.
   */
  private final int index;

  private final TensorArena arena;
  private final long size;
  private final boolean updatesAll;

  /** What this rank keeps between uses: the whole vector, or its own part. */
  private final Tensor weights;

  private final Tensor gradients;
  private final boolean keepsWeights;
  private final boolean keepsGradients;

  /**
   * The caller's view of the weights that it updates. Being a separate lease, it records the
   * caller's uses and not this class's.
   */
  private final Tensor.Lease shard;

  /** Null in a group of one, where no other rank has a copy of the shard. */
  private final @Nullable ShardChangeCheck changeCheck;

  private @Nullable Tensor gathered;
  private @Nullable Tensor pendingGradient;
  private @Nullable Handle arriving;
  private boolean inUse;
  private boolean summed;
  private boolean published;

  /** Whether the next publish follows an optimizer's update, and not the loading of weights. */
  private boolean updating;

  ShardedLayer(
      Communicator group, int index, int stage, DType dtype, long size, TensorArena arena) {
    this.group = group;
    this.index = index;
    this.arena = arena;
    this.size = size;
    updatesAll = stage == 0;
    keepsGradients = stage < 2 || group.size() == 1;
    keepsWeights = stage < 3 || group.size() == 1;
    long own = boundary(group.rank() + 1) - boundary(group.rank());
    weights = arena.allocate(dtype, keepsWeights ? size : own);
    gradients = arena.allocate(DType.F32, keepsGradients ? size : own).fill(0);
    Tensor updated = keepsWeights && !updatesAll ? ownPart(weights) : weights;
    Tensor digests = group.size() > 1 ? ShardChangeCheck.allocateDigests(arena) : null;
    shard = updated.retain();
    changeCheck =
        digests == null ? null : new ShardChangeCheck(group, index, shard.tensor(), digests);
  }

  /**
   * Returns where a rank's part of the vector starts; with the group's size as the argument, it
   * returns the vector's length. The parts are the same at every stage, and their lengths differ by
   * at most one.
   */
  public long boundary(int rank) {
    Objects.checkIndex(rank, group.size() + 1);
    return rank * (size / group.size()) + Math.min(rank, size % group.size());
  }

  /** Returns where {@link #shard} starts in the vector: this rank's boundary, or 0 at stage 0. */
  public long shardStart() {
    return updatesAll ? 0 : boundary(group.rank());
  }

  /** Returns the weights that this rank loads and updates: its part, or all at stage 0. */
  public Tensor shard() {
    awaitArrival();
    return shard.tensor();
  }

  /**
   * Returns the f32 gradient of {@link #shard}.
   *
   * @throws IllegalStateException unless {@link ShardedParameters#sumGradients} has completed it
   */
  public Tensor gradientShard() {
    require(summed, "The gradient is not summed yet. Call sumGradients before gradientShard.");
    return keepsGradients && !updatesAll ? ownPart(gradients) : gradients;
  }

  /**
   * Takes a vector as long as {@link #shard}, such as its gradient or an optimizer's state, and
   * returns the part that only this rank should count. Together the ranks' parts cover the layer
   * exactly once, as a global norm or a checkpoint needs. Above stage 0 the result is the whole
   * argument.
   *
   * @throws IllegalArgumentException if the vector has another shape than the shard
   */
  public Tensor distinctPart(Tensor likeShard) {
    long start = boundary(group.rank());
    long own = boundary(group.rank() + 1) - start;
    long length = updatesAll ? size : own;
    if (!Arrays.equals(likeShard.shape(), new long[] {length})) {
      throw new IllegalArgumentException(
          "The tensor is %s, but this rank's shard of layer %d is a vector of %d. Pass one like it."
              .formatted(likeShard, index, length));
    }
    return likeShard.slice(0, start - shardStart(), own);
  }

  /**
   * Makes what was written to {@link #shard} the weights of every rank. Stages 1 and 2 start an
   * all-gather, which the next use waits for. At stage 0, it checks that all ranks have loaded the
   * same weights. It skips that check after an optimizer's update, that is, in the first call
   * between {@link ShardedParameters#sumGradients} and {@link ShardedParameters#clearGradients}.
   */
  public void publish() {
    require(!inUse, "The layer is in use. Call release before you change and publish its weights.");
    if (changeCheck != null && keepsWeights) {
      awaitArrival();
      changeCheck.record();
      if (!updatesAll) {
        arriving = allGather("weights", ownPart(weights), weights);
      }
    }
    if (updatesAll && !(published && updating)) {
      InternalCalls.agree(
          group,
          "the loaded weights of layer " + index,
          List.of(weights),
          "Rank %d has loaded other weights than the group's first rank. At stage 0 every rank's"
              + " shard is the whole layer, so load the same values on all.");
    }
    published = true;
    updating = false;
  }

  /**
   * Starts a {@link #gather}, so that the weights arrive during other work. Calling it twice is
   * harmless.
   */
  public void prefetch() {
    require(published, "The layer has no weights yet. Fill its shard, and call publish.");
    inUse = true;
    if (changeCheck != null && !keepsWeights && gathered == null) {
      Tensor whole = arena.allocate(weights.dtype(), size);
      gathered = whole;
      changeCheck.forgetUses();
      String call = callOf("weights");
      arriving =
          group.endpoint.issue(
              op -> CollectivePrograms.allGatherCopy(op, call, weights, parts(whole)));
    }
  }

  /**
   * Returns the whole vector of weights, as a read-only view that lasts until {@link #release}.
   *
   * @throws IllegalStateException before the first {@link #publish}
   * @throws RankFailedException if the shard has changed since the other ranks got it: since {@link
   *     #publish} at stages 0 to 2, or since this use began at stage 3. On a GPU, the exception
   *     comes from a later call or from the device's next host wait
   */
  public Tensor gather() {
    Tensor prefetched = gathered;
    prefetch();
    awaitArrival();
    if (changeCheck != null && keepsWeights) {
      changeCheck.checkAgainstRecord();
    } else if (changeCheck != null && prefetched != null) {
      changeCheck.checkAgainst(ownPart(prefetched));
    }
    return MemoryInternals.INTERNALS.asReadOnly(Objects.requireNonNullElse(gathered, weights));
  }

  /**
   * Returns a whole f32 vector, to which this rank adds its share of the gradient until {@link
   * #release}. The vector may hold the shares of earlier micro-batches, so never overwrite it.
   */
  public Tensor gradient() {
    require(!summed, "This step's gradients are summed. Call clearGradients before the next pass.");
    inUse = true;
    if (!keepsGradients && pendingGradient == null) {
      pendingGradient = arena.allocate(DType.F32, size).fill(0);
    }
    return Objects.requireNonNullElse(pendingGradient, gradients);
  }

  /**
   * Ends a use of the layer. Stage 3 frees the gathered weights. Stages 2 and 3 reduce-scatter the
   * {@link #gradient}, if it was asked for, and free it.
   */
  public void release() {
    inUse = false;
    Tensor whole = gathered;
    if (whole != null) {
      awaitArrival();
      gathered = null;
      arena.release(whole);
    }
    Tensor share = pendingGradient;
    if (share != null) {
      pendingGradient = null;
      reduceScatter(share);
      gradients.add(ownPart(share));
      arena.release(share);
    }
  }

  void sumGradient() {
    require(!inUse, "A layer is still in use. Call release on each before sumGradients.");
    require(!summed, "This step's gradients are summed already. Call clearGradients first.");
    summed = true;
    updating = true;
    if (keepsGradients && group.size() > 1) {
      reduceScatter(gradients);
      if (updatesAll) {
        allGather("gradient", ownPart(gradients), gradients).await();
      }
    }
  }

  void clearGradient() {
    summed = false;
    updating = false;
    gradients.fill(0);
    if (pendingGradient != null) {
      pendingGradient.fill(0);
    }
  }

  void close() {
    shard.close();
  }

  private Handle allGather(String what, Tensor mine, Tensor whole) {
    return group.endpoint.issue(
        op -> CollectivePrograms.allGather(op, callOf(what), mine, parts(whole)));
  }

  private String callOf(String gatheredVector) {
    return "allGather(" + gatheredVector + " of layer " + index + ")";
  }

  /** Sums all ranks' vectors, and leaves this rank's part of the sum in place in {@code whole}. */
  private void reduceScatter(Tensor whole) {
    String call = "reduceScatter(gradient of layer " + index + ")";
    List<Tensor> parts = parts(whole);
    long longest = parts.getFirst().size(0);
    long step = Math.ceilDiv(longest, PIECES);
    for (long done = 0; done < longest; done += step) {
      long from = done;
      List<Tensor> pieces = parts.stream().map(part -> clipped(part, from, step)).toList();
      Tensor own = pieces.get(group.rank());
      group.endpoint.issue(op -> CollectivePrograms.reduceScatter(op, call, pieces, own)).await();
    }
  }

  private static Tensor clipped(Tensor vector, long start, long length) {
    long from = Math.min(start, vector.size(0));
    return vector.slice(0, from, Math.min(length, vector.size(0) - from));
  }

  private void awaitArrival() {
    Handle handle = arriving;
    if (handle != null) {
      handle.await();
      arriving = null;
    }
  }

  private List<Tensor> parts(Tensor whole) {
    return CollectivePrograms.split(whole, group.size());
  }

  private Tensor ownPart(Tensor whole) {
    long start = boundary(group.rank());
    return whole.slice(0, start, boundary(group.rank() + 1) - start);
  }

  /** A misuse fails the world, since the peers would wait for this rank's part of a call. */
  private void require(boolean condition, String message) {
    if (!condition) {
      var refusal = new IllegalStateException(message);
      var _ = group.abort(refusal);
      throw refusal;
    }
  }
}
