package io.github.ulysses4j.collectives.queue;

import static io.github.ulysses4j.collectives.transport.Round.Kind.COLLECTIVE;
import static io.github.ulysses4j.collectives.transport.Round.Kind.EXCHANGE;
import static io.github.ulysses4j.collectives.transport.Round.Kind.FOLLOW_UP;

import io.github.ulysses4j.collectives.transport.ArgumentChecks;
import io.github.ulysses4j.collectives.transport.TransferList;
import io.github.ulysses4j.collectives.transport.Transport;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;

/** Writes each collective into a {@link CallProgram}, as rounds that any transport can move. */
public final class CollectivePrograms {
  private CollectivePrograms() {}

  /** See {@link Transport#prepare} for {@code compareViews}. */
  public static void exchange(CallProgram op, TransferList transfers, boolean compareViews) {
    ArgumentChecks.checkTransfers("exchange", transfers, op.rank, op.size);
    op.transfer(EXCHANGE, "exchange", transfers, compareViews);
  }

  public static void allToAll(CallProgram op, String call, TransferList transfers) {
    ArgumentChecks.checkTransfers(call, transfers, op.rank, op.size);
    op.transfer(COLLECTIVE, call, transfers);
  }

  public static void allToAll(CallProgram op, List<Tensor> send, List<Tensor> receive) {
    ArgumentChecks.checkOneForEachRank("allToAll", "send", send, op.size);
    ArgumentChecks.checkOneForEachRank("allToAll", "receive", receive, op.size);
    allToAll(op, "allToAll", pairwise(send, receive));
  }

  public static void allGather(CallProgram op, String call, Tensor send, List<Tensor> receive) {
    ArgumentChecks.checkOneForEachRank("allGather", "receive", receive, op.size);
    allToAll(op, call, pairwise(Collections.nCopies(op.size, send), receive));
  }

  /**
   * Copies {@code send} to this rank's own part first, and sends that. So all ranks get the same
   * values, even if the caller changes {@code send} meanwhile.
   */
  public static void allGatherCopy(CallProgram op, String call, Tensor send, List<Tensor> receive) {
    Tensor source = op.hold(send);
    Tensor own = op.hold(receive.get(op.rank));
    op.compute(() -> own.copyFrom(source));
    allGather(op, call, receive.get(op.rank), receive);
  }

  public static void broadcast(CallProgram op, Tensor inPlace, int root) {
    ArgumentChecks.checkRank("broadcast", "root", root, op.size);
    var transfers = new TransferList();
    if (op.rank == root) {
      IntStream.range(0, op.size)
          .filter(peer -> peer != root)
          .forEach(peer -> transfers.send(peer, inPlace));
    } else {
      ArgumentChecks.checkWritable("broadcast", inPlace);
      transfers.receive(root, inPlace);
    }
    op.transfer(COLLECTIVE, "broadcast(%s, root %s)".formatted(inPlace, root), transfers);
  }

  public static void reduceScatter(CallProgram op, String call, List<Tensor> send, Tensor receive) {
    ArgumentChecks.checkOneForEachRank("reduceScatter", "send", send, op.size);
    ArgumentChecks.checkOwnPart("reduceScatter", send.get(op.rank), receive);
    ArgumentChecks.checkSummable("reduceScatter", receive);
    ArgumentChecks.checkWritable("reduceScatter", receive);
    sumInRankOrder(op, call, send, op.hold(receive));
  }

  /** Each rank sums one piece and then shares it, so all ranks get the same bits. */
  public static void allReduce(CallProgram op, Tensor inPlace) {
    ArgumentChecks.checkSummable("allReduce", inPlace);
    ArgumentChecks.checkWritable("allReduce", inPlace);
    String call = "allReduce(%s)".formatted(inPlace);
    Tensor values = op.hold(inPlace);
    boolean packed = !values.isContiguous();
    Tensor dense = packed ? op.allocate(values.dtype(), values.shape()) : values;
    if (packed) {
      op.compute(() -> dense.copyFrom(values));
    }
    List<Tensor> pieces = split(dense.reshape(dense.elementCount()), op.size);
    Tensor mine = pieces.get(op.rank);
    sumInRankOrder(op, call, pieces, mine);
    op.transfer(FOLLOW_UP, call, pairwise(Collections.nCopies(op.size, mine), pieces));
    if (packed) {
      op.compute(() -> values.copyFrom(dense));
    }
  }

  /** Returns the text of a call that only checks that all ranks pass the same description. */
  public static String agreementOn(String description) {
    return "agree(\"" + Objects.requireNonNull(description, "call") + "\")";
  }

  /** All-gathers the rows of a table {@code [ranks, n]} in place, metered as auxiliary bytes. */
  public static void gatherRows(CallProgram op, String call, Tensor rows) {
    Tensor mine = rows.select(0, op.rank);
    var transfers = new TransferList();
    for (int peer = 0; peer < op.size; peer++) {
      if (peer != op.rank) {
        transfers.sendAuxiliary(peer, mine).receive(peer, rows.select(0, peer));
      }
    }
    op.transfer(COLLECTIVE, call, transfers);
  }

  /** Fills the table {@code [ranks, 2]} with the color and key that each rank passed to a split. */
  static void gatherSplit(CallProgram op, int color, int key, int[] table) {
    table[2 * op.rank] = color;
    table[2 * op.rank + 1] = key;
    gatherRows(op, "split", Tensor.wrap(MemorySegment.ofArray(table), DType.I32, op.size, 2));
  }

  /** Collects every rank's term before adding any, so the order of arrival cannot matter. */
  private static void sumInRankOrder(
      CallProgram op, String call, List<Tensor> send, Tensor result) {
    if (op.size == 1 || result.elementCount() == 0) {
      allToAll(op, call, pairwise(send, Collections.nCopies(op.size, result)));
      return;
    }
    long[] stackedShape = result.unsqueeze(0).shape();
    stackedShape[0] = op.size;
    Tensor stacked = op.allocate(result.dtype(), stackedShape); // [ranks, ...]
    List<Tensor> terms = IntStream.range(0, op.size).mapToObj(r -> stacked.select(0, r)).toList();
    boolean widen = result.dtype() == DType.BF16 || result.dtype() == DType.F16;
    Tensor sum = widen ? op.allocate(DType.F32, result.shape()) : terms.getFirst();
    op.transfer(COLLECTIVE, call, pairwise(send, terms));
    op.compute(
        () -> {
          if (widen) {
            sum.copyFrom(terms.getFirst());
          }
          terms.subList(1, terms.size()).forEach(sum::add);
          result.copyFrom(sum);
        });
  }

  private static TransferList pairwise(List<Tensor> send, List<Tensor> receive) {
    var transfers = new TransferList();
    for (int peer = 0; peer < send.size(); peer++) {
      transfers.send(peer, send.get(peer)).receive(peer, receive.get(peer));
    }
    return transfers;
  }

  /** Cuts a vector into pieces whose lengths differ by at most one. */
  public static List<Tensor> split(Tensor vector, int pieces) {
    long length = vector.size(0) / pieces;
    long longer = vector.size(0) % pieces;
    return IntStream.range(0, pieces)
        .mapToObj(
            i -> vector.slice(0, i * length + Math.min(i, longer), length + (i < longer ? 1 : 0)))
        .toList();
  }
}
