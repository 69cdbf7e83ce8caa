package io.github.ulysses4j.collectives;

import io.github.ulysses4j.collectives.internal.Agreements;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.RowRule;
import io.github.ulysses4j.memory.internal.Siblings;
import java.util.List;
import java.util.function.Consumer;

/** Gathers a row of words from each rank, and has the rank's {@link DataChecks} compare them. */
final class DataAgreements implements Agreements {
  @Override
  public long agree(Communicator group, String call, List<Tensor> replicated, String problem) {
    if (replicated.isEmpty() || group.size() == 1) {
      group.agree(call);
    } else {
      compare(
          group,
          call,
          new DataChecks.Check(RowRule.EQUAL, problem, group.worldRanks()),
          replicated.size(),
          0,
          row -> {
            for (int i = 0; i < replicated.size(); i++) {
              Siblings.MEMORY.writeDigest(row.slice(0, i, 1), replicated.get(i));
            }
          });
    }
    return group.countAgreement();
  }

  @Override
  public void agreeOnDisjoint(
      Communicator group, String call, long[] bits, long firstBit, String problem) {
    compare(
        group,
        call,
        new DataChecks.Check(RowRule.DISJOINT, problem, group.worldRanks()),
        bits.length,
        firstBit,
        row -> CopyBatch.upload(row, bits));
  }

  @Override
  public Handle allToAll(Communicator group, String purpose, Transfers transfers) {
    return group.allToAll("allToAll(" + purpose + ")", transfers);
  }

  @Override
  public Handle exchangeAgreed(Communicator group, Transfers transfers) {
    return group.exchangeAgreed(transfers);
  }

  private static void compare(
      Communicator group,
      String call,
      DataChecks.Check check,
      int words,
      long firstBit,
      Consumer<Tensor> writeOwnRow) {
    group.runCheck(
        op -> {
          Tensor rows = op.allocate(DType.I64, group.size(), words);
          writeOwnRow.accept(rows.select(0, group.rank()).on(group.device()));
          CollectivePrograms.gatherRows(op, Communicator.agreementOn(call), rows);
          op.compute(() -> group.dataChecks().compare(check, rows, firstBit));
        });
  }
}
