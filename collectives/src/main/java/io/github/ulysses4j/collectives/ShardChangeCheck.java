package io.github.ulysses4j.collectives;

import io.github.ulysses4j.collectives.queue.CallProgram;
import io.github.ulysses4j.collectives.transport.DataChecks;
import io.github.ulysses4j.collectives.transport.Round;
import io.github.ulysses4j.collectives.transport.TransferList;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import io.github.ulysses4j.memory.internal.RowConstraint;
import io.github.ulysses4j.memory.internal.TensorDigest;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.function.Consumer;

/**
 * Detects a shard that has changed since the other ranks got their copies of it. It compares
 * digests, but only if the caller has used the shard since then, or holds a lease, a segment or an
 * address through which it could have. The check involves no other rank, so it does not matter that
 * only some ranks make it.
 */
final class ShardChangeCheck {
  private final Communicator group;
  private final int layer;
  private final Tensor shard;

  /** Row 0 is the digest of what was sent, and row 1 that of the shard as it is now. */
  private final Tensor digests;

  ShardChangeCheck(Communicator group, int layer, Tensor shard, Tensor digests) {
    this.group = group;
    this.layer = layer;
    this.shard = shard;
    this.digests = digests;
  }

  static Tensor allocateDigests(TensorArena arena) {
    return arena.device() instanceof CudaDevice
        ? arena.allocate(DType.I64, 2, 1)
        : Tensor.wrap(MemorySegment.ofArray(new long[2]), DType.I64, 2, 1);
  }

  /** Keeps a digest of the shard, for {@link #checkAgainstRecord}. */
  void record() {
    writeDigest(0, shard);
  }

  void checkAgainstRecord() {
    if (MemoryInternals.INTERNALS.getAndClearAccessed(shard)) {
      compare();
    }
  }

  /** Notes that the shard is being sent as it is now, for {@link #checkAgainst}. */
  void forgetUses() {
    var _ = MemoryInternals.INTERNALS.getAndClearAccessed(shard);
  }

  /** Compares with a copy of what was sent, so no digest has to be made in advance. */
  void checkAgainst(Tensor sent) {
    if (MemoryInternals.INTERNALS.getAndClearAccessed(shard)) {
      writeDigest(0, sent);
      compare();
    }
  }

  private void compare() {
    writeDigest(1, shard);
    int rank = group.endpoint.transport.worldRank;
    String problem =
        "Rank %d has changed its shard of layer "
            + layer
            + " since it was sent or published, so the other ranks have old weights."
            + " Call publish after each change, and change only a layer that is released.";
    var check = new DataChecks.Check(RowConstraint.EQUAL, problem, List.of(rank, rank));
    Consumer<CallProgram> program =
        op -> {
          Tensor rows = op.hold(digests);
          op.transfer(
              Round.Kind.EXCHANGE, "check(shard of layer " + layer + ")", new TransferList());
          op.compute(() -> op.dataChecks().compare(check, rows, 0));
        };
    group.endpoint.issueCheck(program).await();
  }

  private void writeDigest(int row, Tensor values) {
    TensorDigest.write(digests.select(0, row), values);
    forgetUses(); // reading the shard for a digest is not a use by the caller
  }
}
