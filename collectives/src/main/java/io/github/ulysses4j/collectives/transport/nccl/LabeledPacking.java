package io.github.ulysses4j.collectives.transport.nccl;

import io.github.ulysses4j.collectives.transport.CopyBatch;
import io.github.ulysses4j.collectives.transport.DataChecks;
import io.github.ulysses4j.collectives.transport.Fingerprint;
import io.github.ulysses4j.collectives.transport.Round;
import io.github.ulysses4j.collectives.transport.Transfer;
import io.github.ulysses4j.collectives.transport.Transport.CallContext;
import io.github.ulysses4j.collectives.transport.Transport.PreparedRound;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import io.github.ulysses4j.memory.internal.RowConstraint;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.function.BiConsumer;
import java.util.stream.Collectors;

/**
 * Packs an exchange between processes over NCCL, which checks no types or sizes itself. Each view
 * travels behind a label, which the receiver's GPU compares with that of its own view.
 *
 * <p>A label and its view are one message, although that costs a copy. NCCL runs a group's second
 * message to a peer only after the first has been both sent and received. With labels as messages
 * of their own, a rank that sends a request and receives its answer in one exchange would hang.
 *
 * <p>One block of i64 holds a table and then the messages. The table has the labels to send, and
 * for each sender a row of expected labels and a row for those that arrive.
 */
final class LabeledPacking {
  /** A label is padded to this, so that the view behind it stays aligned. */
  private static final int HEADER_BYTES = 64;

  private static final int HEADER_WORDS = HEADER_BYTES / Long.BYTES;

  /**
   * The first word is a hash of the group, the type and the shape. The second is 0 unless a check
   * has failed on the sender's GPU, so that wrong data cannot be passed on down a pipeline.
   */
  private static final int LABEL_WORDS = 2;

  private final int rank;
  private final List<Integer> worldRanks;
  private final Round round;
  private final List<Transfer> sends;

  /** A view that goes to many peers is packed once. */
  private final List<Tensor> sentViews;

  private final Map<Integer, List<Transfer>> receivesByPeer;
  private final int tableWords;

  /** A view's place in the block: the whole message that NCCL moves, and its two parts. */
  private record Message(Tensor whole, Tensor label, Tensor payload) {}

  LabeledPacking(int rank, List<Integer> worldRanks, Round round) {
    this.rank = rank;
    this.worldRanks = worldRanks;
    this.round = round;
    sends = round.sends().stream().filter(each -> each.peer() != rank).toList();
    sentViews = sends.stream().map(Transfer::view).distinct().toList();
    receivesByPeer =
        round.receives().stream()
            .filter(each -> each.peer() != rank)
            .collect(Collectors.groupingBy(Transfer::peer, TreeMap::new, Collectors.toList()));
    int receives = receivesByPeer.values().stream().mapToInt(List::size).sum();
    tableWords = LABEL_WORDS * (sentViews.size() + 2 * receives);
  }

  /** Returns the length of the block that {@link #prepare} takes, which is 0 without peers. */
  long blockWords() {
    long words = aligned(tableWords);
    for (Tensor view : sentViews) {
      words += messageWords(view);
    }
    for (List<Transfer> receives : receivesByPeer.values()) {
      words += receives.stream().mapToLong(each -> messageWords(each.view())).sum();
    }
    return words;
  }

  /** Returns a round that packs, moves the labelled messages, compares the labels and unpacks. */
  PreparedRound prepare(CallContext call, BiConsumer<Round, Runnable> transfer) {
    Tensor block = call.allocate(DType.I64, blockWords());
    DataChecks checks = call.dataChecks();
    call.addAuxiliaryBytes((long) HEADER_BYTES * sends.size());
    long[] table = new long[tableWords];
    int inTable = 0;
    long inBlock = aligned(tableWords);

    // The table's second word receives the sender's verdict on the GPU. Every label copies it.
    CopyBatch packing = CopyBatch.toSelf(rank, round);
    Map<Tensor, Tensor> outgoing = new HashMap<>();
    for (Tensor view : sentViews) {
      Message message = messageAt(block, inBlock, view);
      table[inTable] = hash(view);
      packing.add(message.label().slice(0, 0, 1), block.slice(0, inTable, 1));
      packing.add(message.label().slice(0, 1, 1), block.slice(0, 1, 1));
      packing.add(message.payload(), view);
      outgoing.put(view, message.whole());
      inTable += LABEL_WORDS;
      inBlock += messageWords(view);
    }

    var labels = new CopyBatch();
    var unpacking = new CopyBatch();
    List<Runnable> comparisons = new ArrayList<>();
    List<Transfer> incoming = new ArrayList<>();
    for (Map.Entry<Integer, List<Transfer>> sender : receivesByPeer.entrySet()) {
      int rowWords = LABEL_WORDS * sender.getValue().size();
      Tensor rows = block.slice(0, inTable, 2L * rowWords).reshape(2, rowWords);
      comparisons.add(() -> checks.compare(checkOf(sender.getKey()), rows, 0));
      for (Transfer receive : sender.getValue()) {
        Message message = messageAt(block, inBlock, receive.view());
        table[inTable] = hash(receive.view());
        labels.add(block.slice(0, (long) inTable + rowWords, LABEL_WORDS), message.label());
        unpacking.add(receive.view(), message.payload());
        incoming.add(receive.withView(message.whole()));
        inTable += LABEL_WORDS;
        inBlock += messageWords(receive.view());
      }
      inTable += rowWords;
    }

    List<Transfer> packedSends =
        sends.stream()
            .map(each -> each.withView(Objects.requireNonNull(outgoing.get(each.view()))))
            .toList();
    var labeled = new Round(round.kind(), round.call(), packedSends, incoming);
    return onArrival -> {
      CopyBatch.upload(block, table);
      if (!sends.isEmpty()) {
        checks.copyVerdict(block.slice(0, 1, 1));
      }
      packing.runOn(call.stream());
      transfer.accept(labeled, onArrival);
      // The labels are compared before unpacking, so that a download to a host view throws.
      labels.runOn(call.stream());
      comparisons.forEach(Runnable::run);
      unpacking.runOn(call.stream());
    };
  }

  private DataChecks.Check checkOf(int sender) {
    int self = worldRanks.get(rank);
    String problem =
        "Rank %d disagrees with rank "
            + self
            + " in an exchange: a view that it sent differs from its receive in shape, type or"
            + " group, or was sent after an earlier call had failed. Each send needs a receive of"
            + " the same shape and type, in the same order.";
    return new DataChecks.Check(
        RowConstraint.EQUAL, problem, List.of(self, worldRanks.get(sender)));
  }

  private long hash(Tensor view) {
    return Fingerprint.hash(worldRanks + ":" + view);
  }

  private static Message messageAt(Tensor block, long start, Tensor view) {
    Tensor words = block.slice(0, start, messageWords(view));
    Tensor elements = MemoryInternals.INTERNALS.reinterpret(words, view.dtype());
    long header = HEADER_BYTES / view.dtype().byteSize();
    return new Message(
        elements.slice(0, 0, header + view.elementCount()),
        words.slice(0, 0, LABEL_WORDS),
        elements.slice(0, header, view.elementCount()).reshape(view.shape()));
  }

  private static long messageWords(Tensor view) {
    return HEADER_WORDS + aligned(Math.ceilDiv(view.byteSize(), Long.BYTES));
  }

  private static long aligned(long words) {
    return Math.ceilDiv(words, HEADER_WORDS) * HEADER_WORDS;
  }
}
