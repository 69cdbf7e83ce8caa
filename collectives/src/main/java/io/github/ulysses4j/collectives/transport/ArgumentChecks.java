package io.github.ulysses4j.collectives.transport;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;

/** The checks of a call's arguments that a rank can make alone, before any peer sees the call. */
public final class ArgumentChecks {
  private ArgumentChecks() {}

  public static void checkOneForEachRank(String call, String name, List<Tensor> views, int size) {
    if (views.size() != size) {
      throw new IllegalArgumentException(
          ("%s got %d %s views, but it needs one for each of the %d ranks."
                  + " Pass an empty view where nothing moves.")
              .formatted(call, views.size(), name, size));
    }
  }

  public static void checkRank(String call, String name, int rank, int size) {
    if (rank < 0 || rank >= size) {
      throw new IllegalArgumentException(
          "%s got %s %d, but the ranks are 0 to %d. Number ranks as this communicator does."
              .formatted(call, name, rank, size - 1));
    }
  }

  public static void checkWritable(String call, Tensor view) {
    if (view.elementCount() > 0 && !view.isWritable()) {
      throw new IllegalArgumentException(
          ("%s cannot receive into %s: it is read-only, or has elements that share a place, as with a"
                  + " stride of 0. Receive into a copy.")
              .formatted(call, view));
    }
  }

  public static void checkSummable(String call, Tensor view) {
    if (view.dtype() == DType.BOOL) {
      throw new IllegalArgumentException(
          "%s got %s, but only numbers have a sum. Copy it into an integer tensor first."
              .formatted(call, view));
    }
  }

  public static void checkOwnPart(String call, Tensor sent, Tensor received) {
    if (!MismatchChecker.viewsMatch(sent, received)) {
      throw new IllegalArgumentException(
          ("%s sends %s to its own rank, which receives it as %s."
                  + " Give both the same shape and type.")
              .formatted(call, sent, received));
    }
  }

  public static void checkTransfers(String call, TransferList transfers, int rank, int size) {
    for (Transfer send : transfers.sends()) {
      checkRank(call, "peer", send.peer(), size);
    }
    for (Transfer receive : transfers.receives()) {
      checkRank(call, "peer", receive.peer(), size);
      checkWritable(call, receive.view());
    }
    List<Tensor> sent = Transfer.viewsFor(rank, transfers.sends());
    List<Tensor> received = Transfer.viewsFor(rank, transfers.receives());
    if (sent.size() != received.size()) {
      throw new IllegalArgumentException(
          ("%s sends %d views to its own rank and receives %d from it."
                  + " Put each such send and its receive in the same call.")
              .formatted(call, sent.size(), received.size()));
    }
    for (int i = 0; i < sent.size(); i++) {
      checkOwnPart(call, sent.get(i), received.get(i));
    }
    checkNoOverlap(call, transfers, rank, sent.iterator());
  }

  /** A view that a rank sends to itself in place is never written, so it counts only as a send. */
  private static void checkNoOverlap(
      String call, TransferList transfers, int rank, Iterator<Tensor> ownSends) {
    var written = new ArrayList<Tensor>();
    for (Transfer receive : transfers.receives()) {
      if (receive.peer() != rank || CopyBatch.needsCopy(receive.view(), ownSends.next())) {
        written.add(receive.view());
      }
    }
    MemoryInternals.INTERNALS
        .overlapAmong(written, transfers.sends().stream().map(Transfer::view).toList())
        .ifPresent(
            pair -> {
              throw new IllegalArgumentException(
                  ("%s receives into %s, which overlaps %s, another view of the call. Views move in"
                          + " no set order, so give each receive memory of its own.")
                      .formatted(call, pair.getFirst(), pair.getLast()));
            });
  }

  public static void checkRankAndSize(int rank, int size) {
    if (rank < 0 || rank >= size) {
      throw new IllegalArgumentException(
          "The rank is %d and the size %d, but a rank is from 0 to the size less 1."
              .formatted(rank, size));
    }
  }

  public static Duration checkTimeout(Duration timeout) {
    if (!timeout.isPositive()) {
      throw new IllegalArgumentException(
          "The timeout is %s, but it must be positive. Pass a long one to wait without limit."
              .formatted(timeout));
    }
    return timeout;
  }
}
