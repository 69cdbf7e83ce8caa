package io.github.ulysses4j.collectives.internal;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Handle;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.collectives.queue.CallProgram;
import io.github.ulysses4j.collectives.queue.CollectivePrograms;
import io.github.ulysses4j.collectives.queue.GroupEndpoint;
import io.github.ulysses4j.collectives.transport.CopyBatch;
import io.github.ulysses4j.collectives.transport.DataChecks;
import io.github.ulysses4j.collectives.transport.Round;
import io.github.ulysses4j.collectives.transport.TransferList;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.RowConstraint;
import io.github.ulysses4j.memory.internal.TensorDigest;
import java.util.List;
import java.util.function.Consumer;

/**
 * What attention needs of a {@link Communicator} beyond its public methods: checks of data, calls
 * that skip needless checks, and the sizes of scratch memory for a dry run.
 *
 * <p>No check makes the host wait for a GPU. There, a difference in data is thrown from a later
 * call, or from the next host wait of the device.
 */
public final class InternalCalls {
  private InternalCalls() {}

  /**
   * As {@link Communicator#agree}, and also checks that all ranks hold the same elements in some
   * tensors. It borrows an i64 for each rank and tensor from the device's pool.
   *
   * @param replicated tensors of up to three axes, on any device
   * @param problem the error's format. Its argument is the rank that differs from the first rank
   * @return how many times the group has called this. The count is equal on all ranks, so it can
   *     identify the work that follows
   */
  public static long agree(
      Communicator group, String call, List<Tensor> replicated, String problem) {
    if (replicated.isEmpty() || group.size() == 1) {
      group.agree(call);
    } else {
      Consumer<Tensor> writeDigests =
          row -> {
            for (int i = 0; i < replicated.size(); i++) {
              TensorDigest.write(row.slice(0, i, 1), replicated.get(i));
            }
          };
      compareRows(group, call, RowConstraint.EQUAL, problem, replicated.size(), 0, writeDigests);
    }
    return GroupEndpoint.of(group).countAgreement();
  }

  /**
   * As {@link Communicator#agree}, and also checks that no bit is set on two ranks. It borrows room
   * for all ranks' bits from the device's pool.
   *
   * @param firstBit the number of the lowest bit of {@code bits[0]}
   * @param problem the error's format. Its arguments are the higher of the two ranks, and the bit
   */
  public static void agreeOnDisjoint(
      Communicator group, String call, long[] bits, long firstBit, String problem) {
    Consumer<Tensor> writeBits = row -> CopyBatch.upload(row, bits);
    compareRows(group, call, RowConstraint.DISJOINT, problem, bits.length, firstBit, writeBits);
  }

  /** An all-to-all whose ranks must also agree on its purpose, which costs no extra message. */
  public static Handle allToAll(Communicator group, String purpose, Transfers transfers) {
    String call = "allToAll(" + purpose + ")";
    return GroupEndpoint.of(group)
        .issue(op -> CollectivePrograms.allToAll(op, call, TransferList.of(transfers)));
  }

  /**
   * An exchange whose views follow from something that the ranks have agreed on. Over NCCL it saves
   * the copies that {@link Communicator#exchange} makes to compare the views, and so takes only the
   * {@link #scratchBlocks} of an all-to-all. The peers must use this method too.
   */
  public static Handle exchangeAgreed(Communicator group, Transfers transfers) {
    return GroupEndpoint.of(group)
        .issue(op -> CollectivePrograms.exchange(op, TransferList.of(transfers), false));
  }

  /** As {@link Transfers#send}, but the meter counts the view as auxiliary bytes. */
  public static Transfers sendAuxiliary(Transfers transfers, int peer, Tensor view) {
    TransferList.of(transfers).sendAuxiliary(peer, view);
    return transfers;
  }

  /**
   * Returns the bytes of each block that {@link Communicator#allToAll(Transfers)} would take from
   * the device's pool to pack these views. A call holds its blocks from its issue to its await.
   *
   * <p>Only types, shapes and strides are read, so the views may be placeholders. They are assumed
   * to be on this rank's device. A tensor object that is sent to several peers is packed once.
   */
  public static long[] scratchBlocks(Communicator group, Transfers transfers) {
    return GroupEndpoint.of(group).transport.scratchBlocks(roundOf(transfers), false);
  }

  /**
   * As {@link #scratchBlocks}, for {@link Communicator#exchange}. They differ only between
   * processes over NCCL, where an exchange packs contiguous views too.
   */
  public static long[] exchangeScratchBlocks(Communicator group, Transfers transfers) {
    return GroupEndpoint.of(group).transport.scratchBlocks(roundOf(transfers), true);
  }

  private static Round roundOf(Transfers transfers) {
    TransferList list = TransferList.of(transfers);
    return new Round(Round.Kind.EXCHANGE, "", list.sends(), list.receives());
  }

  /** Gathers a row of i64 words from each rank, and has {@link DataChecks} compare the rows. */
  private static void compareRows(
      Communicator group,
      String call,
      RowConstraint rule,
      String problem,
      int words,
      long firstBit,
      Consumer<Tensor> writeOwnRow) {
    GroupEndpoint endpoint = GroupEndpoint.of(group);
    var check = new DataChecks.Check(rule, problem, endpoint.transport.group.worldRanks());
    Consumer<CallProgram> program =
        op -> {
          Tensor rows = op.allocate(DType.I64, group.size(), words);
          writeOwnRow.accept(rows.select(0, group.rank()).on(group.device()));
          CollectivePrograms.gatherRows(op, CollectivePrograms.agreementOn(call), rows);
          op.compute(() -> op.dataChecks().compare(check, rows, firstBit));
        };
    endpoint.issueCheck(program).await();
  }
}
