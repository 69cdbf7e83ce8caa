package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiFunction;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * Fits one round to NCCL, which moves only runs of device memory. Each other view gets a contiguous
 * stand-in of the same shape, so the peer need not know; a view that goes to many peers gets one.
 * What a rank sends to itself is copied directly.
 */
final class ContiguousPacking {
  /** NCCL's kernels and the copy kernel use their widest loads on aligned runs. */
  private static final long ALIGNMENT = 64;

  private final int rank;
  private final Round round;

  /** Where each stand-in starts in the block of its type, in elements. */
  private final Map<Tensor, Long> offsets = new HashMap<>();

  private final Map<DType, Long> blockLengths = new EnumMap<>(DType.class);

  /** A round that NCCL can move, and the copies to make on each side of it. */
  record Packed(CopyBatch before, Round round, CopyBatch after) {}

  ContiguousPacking(int rank, Round round, Predicate<Tensor> isOnDevice) {
    this.rank = rank;
    this.round = round;
    Stream.concat(round.sends().stream(), round.receives().stream())
        .filter(transfer -> transfer.peer() != rank)
        .map(Transfer::view)
        .filter(view -> view.elementCount() > 0)
        .filter(view -> !view.isContiguous() || !isOnDevice.test(view))
        .forEachOrdered(view -> offsets.computeIfAbsent(view, this::reserve));
  }

  /** Returns the bytes of each block that {@link #apply} allocates. */
  long[] blockBytes() {
    return blockLengths.entrySet().stream()
        .mapToLong(block -> Math.multiplyExact(block.getValue(), block.getKey().byteSize()))
        .toArray();
  }

  Packed apply(BiFunction<DType, Long, Tensor> allocate) {
    Map<DType, Tensor> blocks = new EnumMap<>(DType.class);
    blockLengths.forEach((dtype, length) -> blocks.put(dtype, allocate.apply(dtype, length)));
    Map<Tensor, Tensor> standIns = new HashMap<>();
    offsets.forEach(
        (view, offset) -> {
          Tensor block = Objects.requireNonNull(blocks.get(view.dtype()));
          standIns.put(view, block.slice(0, offset, view.elementCount()).reshape(view.shape()));
        });

    CopyBatch before = CopyBatch.toSelf(rank, round);
    var after = new CopyBatch();
    remoteViews(round.sends()).forEach(view -> before.add(standIns.getOrDefault(view, view), view));
    remoteViews(round.receives())
        .forEach(view -> after.add(view, standIns.getOrDefault(view, view)));
    var dense =
        new Round(
            round.kind(),
            round.call(),
            replaced(round.sends(), standIns),
            replaced(round.receives(), standIns));
    return new Packed(before, dense, after);
  }

  private long reserve(Tensor view) {
    long step = ALIGNMENT / view.dtype().byteSize();
    long start = Math.ceilDiv(blockLengths.getOrDefault(view.dtype(), 0L), step) * step;
    blockLengths.put(view.dtype(), Math.addExact(start, view.elementCount()));
    return start;
  }

  private Stream<Tensor> remoteViews(List<Transfer> transfers) {
    return transfers.stream().filter(each -> each.peer() != rank).map(Transfer::view).distinct();
  }

  private List<Transfer> replaced(List<Transfer> transfers, Map<Tensor, Tensor> standIns) {
    return transfers.stream()
        .filter(each -> each.peer() != rank)
        .map(each -> each.withView(standIns.getOrDefault(each.view(), each.view())))
        .toList();
  }
}
