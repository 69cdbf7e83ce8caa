package io.github.ulysses4j.attention.cuda;

import io.github.ulysses4j.attention.cuda.PageTable.Tiles;
import io.github.ulysses4j.attention.internal.RowSegments;
import io.github.ulysses4j.attention.mask.Segment;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.List;

/**
 * How a decoding call's keys are cut into splits: the structs {@code BatchRow} of
 * decode/params.cuh. Each batch row gets splits in proportion to its real keys, so one long row
 * among short ones still fills the GPU. If all rows are alike, a launch passes one by value.
 */
final class DecodeSplits {
  private static final int ROW_BYTES = 56;

  /** A shorter split would spend most of its time on starting and on writing its result. */
  private static final int LEAST_TILES_PER_SPLIT = 16;

  private final RowSegments visible;
  private final List<Row> rows = new ArrayList<>();

  /** How many batch rows each of {@link #rows} stands for. */
  private final long repeats;

  private record Row(Segment real, Tiles tiles, long splitTiles) {
    /** A row without keys has one split, which writes its result. */
    long splits() {
      return Math.max(1, Math.ceilDiv(tiles.count(), splitTiles));
    }

    /** A single split writes the final result, and leaves no partial one. */
    long parts() {
      return splits() == 1 ? 0 : splits();
    }
  }

  /** The rows that have several splits get at most {@code mostSplits} together. */
  DecodeSplits(PageTable table, RowSegments visible, long batch, long mostSplits) {
    this.visible = visible;
    List<Segment> segments = visible.segments();
    repeats = batch / segments.size();
    List<Tiles> tiles =
        segments.stream().map(real -> table.tilesWithin(real.keyStart(), real.keyEnd())).toList();
    long allTiles = Math.max(1, tiles.stream().mapToLong(Tiles::count).sum());
    for (int i = 0; i < segments.size(); i++) {
      long count = tiles.get(i).count();
      long share = Math.max(1, mostSplits * count / allTiles / repeats);
      long splitTiles = Math.max(LEAST_TILES_PER_SPLIT, Math.ceilDiv(count, share));
      rows.add(new Row(segments.get(i), tiles.get(i), splitTiles));
    }
  }

  /** Returns the size of the table's allocation, if the batch rows differ. */
  static long tableBytes(long batch) {
    return OptionArrays.roundedBytes(batch * ROW_BYTES / Integer.BYTES);
  }

  /** Returns the splits of all batch rows. */
  long count() {
    return repeats * rows.stream().mapToLong(Row::splits).sum();
  }

  /** Returns how many of those leave a partial result. */
  long parts() {
    return repeats * rows.stream().mapToLong(Row::parts).sum();
  }

  /** Returns the most splits of one batch row. */
  long most() {
    return rows.stream().mapToLong(Row::splits).max().orElseThrow();
  }

  /** Writes the fields {@code first_row} and {@code batch_rows} of a launch's parameters. */
  void writeTo(KernelStruct params, CudaDevice gpu, TensorArena scratch) {
    write(params, rows.subList(0, 1));
    if (rows.size() == 1) {
      params.pointer(null);
      return;
    }
    var table = new KernelStruct(gpu, Math.multiplyExact(ROW_BYTES, rows.size()));
    write(table, rows);
    params.pointer(PageTable.upload(table, scratch.allocate(DType.U8, tableBytes(rows.size()))));
  }

  private void write(KernelStruct struct, List<Row> first) {
    long splits = 0;
    long parts = 0;
    for (Row row : first) {
      Segment real = row.real();
      struct.fields.putLong(real.keyStart()).putLong(real.keyEnd());
      struct.fields.putLong(real.band().diagonal() - visible.band().diagonal());
      struct.ints(real.queryStart(), real.queryEnd(), row.tiles().first(), row.tiles().end());
      splits += row.splits();
      struct.ints(row.splitTiles(), row.splits(), splits, parts);
      parts += row.parts();
    }
  }
}
