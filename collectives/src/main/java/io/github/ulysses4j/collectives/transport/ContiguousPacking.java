package io.github.ulysses4j.collectives.transport;

import io.github.ulysses4j.collectives.transport.Transport.CallContext;
import io.github.ulysses4j.collectives.transport.Transport.PreparedRound;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiConsumer;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * Fits one round to a transport that moves only contiguous device memory, as NCCL does. Every other
 * view is packed into a contiguous copy of the same shape, so the peer need not know about it. A
 * view that goes to many peers is packed once. What a rank sends to itself is copied directly.
 */
public final class ContiguousPacking {
  /** NCCL's kernels and the copy kernel use their widest loads on aligned runs. */
  private static final long ALIGNMENT = 64;

  private final int rank;

  /** Where each view's packed copy starts in the block for its type, in elements. */
  private final Map<Tensor, Long> offsets = new HashMap<>();

  private final Map<DType, Long> blockLengths = new EnumMap<>(DType.class);

  private ContiguousPacking(int rank, Round round, Predicate<Tensor> isOnDevice) {
    this.rank = rank;
    Stream.concat(round.sends().stream(), round.receives().stream())
        .filter(transfer -> transfer.peer() != rank)
        .map(Transfer::view)
        .filter(view -> view.elementCount() > 0)
        .filter(view -> !view.isContiguous() || !isOnDevice.test(view))
        .forEachOrdered(view -> offsets.computeIfAbsent(view, this::reserve));
  }

  /** See {@link Transport#scratchBlocks}. */
  public static long[] scratchBlocks(int rank, Round round) {
    return new ContiguousPacking(rank, round, _ -> true)
        .blockLengths.entrySet().stream()
            .mapToLong(block -> Math.multiplyExact(block.getValue(), block.getKey().byteSize()))
            .toArray();
  }

  /** Returns a round that packs the sends, moves the packed round, and unpacks the receives. */
  public static PreparedRound prepare(
      int rank, Round round, CallContext call, BiConsumer<Round, Runnable> transfer) {
    var plan = new ContiguousPacking(rank, round, view -> view.device() == call.stream());
    Map<DType, Tensor> blocks = new EnumMap<>(DType.class);
    plan.blockLengths.forEach((dtype, length) -> blocks.put(dtype, call.allocate(dtype, length)));
    Map<Tensor, Tensor> packed = new HashMap<>();
    plan.offsets.forEach(
        (view, offset) -> {
          Tensor block = Objects.requireNonNull(blocks.get(view.dtype()));
          packed.put(view, block.slice(0, offset, view.elementCount()).reshape(view.shape()));
        });

    CopyBatch before = CopyBatch.toSelf(rank, round);
    var after = new CopyBatch();
    List<Transfer> sends =
        plan.replace(round.sends(), packed, (view, copy) -> before.add(copy, view));
    List<Transfer> receives = plan.replace(round.receives(), packed, after::add);
    var dense = new Round(round.kind(), round.call(), sends, receives);
    return onArrival -> {
      before.runWithoutNeedlessKernel(call.stream());
      transfer.accept(dense, onArrival);
      after.runOn(call.stream());
    };
  }

  private long reserve(Tensor view) {
    long step = ALIGNMENT / view.dtype().byteSize();
    long start = Math.ceilDiv(blockLengths.getOrDefault(view.dtype(), 0L), step) * step;
    blockLengths.put(view.dtype(), Math.addExact(start, view.elementCount()));
    return start;
  }

  /** Returns the transfers with other ranks, with packed copies in place of their views. */
  private List<Transfer> replace(
      List<Transfer> transfers, Map<Tensor, Tensor> packed, BiConsumer<Tensor, Tensor> onCopy) {
    List<Transfer> remote = transfers.stream().filter(each -> each.peer() != rank).toList();
    remote.stream()
        .map(Transfer::view)
        .distinct()
        .forEach(view -> onCopy.accept(view, packed.getOrDefault(view, view)));
    return remote.stream()
        .map(each -> each.withView(packed.getOrDefault(each.view(), each.view())))
        .toList();
  }
}
