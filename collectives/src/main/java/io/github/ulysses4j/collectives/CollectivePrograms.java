package io.github.ulysses4j.collectives;

import static io.github.ulysses4j.collectives.Round.Kind.COLLECTIVE;
import static io.github.ulysses4j.collectives.Round.Kind.EXCHANGE;
import static io.github.ulysses4j.collectives.Round.Kind.FOLLOW_UP;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;

/** Writes each collective into an {@link CallProgram}, as rounds that any transport can move. */
final class CollectivePrograms {
  private CollectivePrograms() {}

  static void exchange(CallProgram op, Transfers transfers) {
    checkedRound(op, EXCHANGE, "exchange", transfers);
  }

  static void labeledExchange(
      CallProgram op, Transfers transfers, List<Integer> worldRanks, DataChecks checks) {
    ArgumentChecks.checkTransfers("exchange", transfers, op.rank(), op.size());
    op.transferLabeled("exchange", transfers, worldRanks, checks);
  }

  static void allToAll(CallProgram op, String call, Transfers transfers) {
    checkedRound(op, COLLECTIVE, call, transfers);
  }

  static void allToAll(CallProgram op, List<Tensor> send, List<Tensor> receive) {
    ArgumentChecks.checkOneForEachRank("allToAll", "send", send, op.size());
    ArgumentChecks.checkOneForEachRank("allToAll", "receive", receive, op.size());
    allToAll(op, "allToAll", pairwise(send, receive));
  }

  static void allGather(CallProgram op, String call, Tensor send, List<Tensor> receive) {
    ArgumentChecks.checkOneForEachRank("allGather", "receive", receive, op.size());
    checkedRound(op, COLLECTIVE, call, pairwise(Collections.nCopies(op.size(), send), receive));
  }

  /**
   * Copies {@code send} to this rank's own part first, and sends that. So all ranks get the same
   * values, even if the caller changes {@code send} meanwhile.
   */
  static void allGatherCopy(CallProgram op, String call, Tensor send, List<Tensor> receive) {
    Tensor source = op.hold(send);
    Tensor own = op.hold(receive.get(op.rank()));
    op.compute(() -> own.copyFrom(source));
    allGather(op, call, receive.get(op.rank()), receive);
  }

  static void broadcast(CallProgram op, Tensor inPlace, int root) {
    ArgumentChecks.checkRank("broadcast", "root", root, op.size());
    var transfers = new Transfers();
    if (op.rank() == root) {
      IntStream.range(0, op.size())
          .filter(peer -> peer != root)
          .forEach(peer -> transfers.send(peer, inPlace));
    } else {
      ArgumentChecks.checkWritable("broadcast", inPlace);
      transfers.receive(root, inPlace);
    }
    op.transfer(COLLECTIVE, "broadcast(%s, root %s)".formatted(inPlace, root), transfers);
  }

  static void reduceScatter(CallProgram op, String call, List<Tensor> send, Tensor receive) {
    ArgumentChecks.checkOneForEachRank("reduceScatter", "send", send, op.size());
    ArgumentChecks.checkOwnPart("reduceScatter", send.get(op.rank()), receive);
    ArgumentChecks.checkSummable("reduceScatter", receive);
    ArgumentChecks.checkWritable("reduceScatter", receive);
    sumInRankOrder(op, call, send, op.hold(receive));
  }

  /** Each rank sums one piece and then shares it, so all ranks get the same bits. */
  static void allReduce(CallProgram op, Tensor inPlace) {
    ArgumentChecks.checkSummable("allReduce", inPlace);
    ArgumentChecks.checkWritable("allReduce", inPlace);
    String call = "allReduce(%s)".formatted(inPlace);
    Tensor values = op.hold(inPlace);
    boolean packed = !values.isContiguous();
    Tensor dense = packed ? op.allocate(values.dtype(), values.shape()) : values;
    if (packed) {
      op.compute(() -> dense.copyFrom(values));
    }
    List<Tensor> pieces = cut(dense.reshape(dense.elementCount()), op.size());
    Tensor mine = pieces.get(op.rank());
    sumInRankOrder(op, call, pieces, mine);
    op.transfer(FOLLOW_UP, call, pairwise(Collections.nCopies(op.size(), mine), pieces));
    if (packed) {
      op.compute(() -> values.copyFrom(dense));
    }
  }

  /** Fills the other ranks' rows of {@code [ranks, words]}, as auxiliary bytes. */
  static void gatherRows(CallProgram op, String call, Tensor rows) {
    Tensor mine = rows.select(0, op.rank());
    var transfers = new Transfers();
    for (int peer = 0; peer < op.size(); peer++) {
      if (peer != op.rank()) {
        transfers.sendAuxiliary(peer, mine).receive(peer, rows.select(0, peer));
      }
    }
    op.transfer(COLLECTIVE, call, transfers);
  }

  /** Fills the arrays, one element for each rank, with what that rank passed to a split. */
  static void gatherSplit(CallProgram op, int color, int key, int[] colors, int[] keys) {
    Tensor myColor = wrap(color);
    Tensor myKey = wrap(key);
    Tensor allColors = wrap(colors);
    Tensor allKeys = wrap(keys);
    var transfers = new Transfers();
    for (int peer = 0; peer < op.size(); peer++) {
      transfers.sendAuxiliary(peer, myColor).receive(peer, allColors.slice(0, peer, 1));
      transfers.sendAuxiliary(peer, myKey).receive(peer, allKeys.slice(0, peer, 1));
    }
    op.transfer(COLLECTIVE, "split", transfers);
  }

  /** Collects every rank's term before adding any, so the order of arrival cannot matter. */
  private static void sumInRankOrder(
      CallProgram op, String call, List<Tensor> send, Tensor result) {
    if (op.size() == 1 || result.elementCount() == 0) {
      checkedRound(op, COLLECTIVE, call, pairwise(send, Collections.nCopies(op.size(), result)));
      return;
    }
    long[] stackedShape = result.unsqueeze(0).shape();
    stackedShape[0] = op.size();
    Tensor stacked = op.allocate(result.dtype(), stackedShape); // [ranks, ...]
    List<Tensor> terms = IntStream.range(0, op.size()).mapToObj(r -> stacked.select(0, r)).toList();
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

  private static void checkedRound(
      CallProgram op, Round.Kind kind, String call, Transfers transfers) {
    ArgumentChecks.checkTransfers(call, transfers, op.rank(), op.size());
    op.transfer(kind, call, transfers);
  }

  private static Transfers pairwise(List<Tensor> send, List<Tensor> receive) {
    var transfers = new Transfers();
    for (int peer = 0; peer < send.size(); peer++) {
      transfers.send(peer, send.get(peer)).receive(peer, receive.get(peer));
    }
    return transfers;
  }

  /** Cuts a vector into pieces whose lengths differ by at most one. */
  private static List<Tensor> cut(Tensor vector, int pieces) {
    long length = vector.size(0) / pieces;
    long longer = vector.size(0) % pieces;
    return IntStream.range(0, pieces)
        .mapToObj(
            i -> vector.slice(0, i * length + Math.min(i, longer), length + (i < longer ? 1 : 0)))
        .toList();
  }

  private static Tensor wrap(int... values) {
    return Tensor.wrap(MemorySegment.ofArray(values), DType.I32, values.length);
  }
}
