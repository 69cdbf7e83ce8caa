package io.github.ulysses4j.attention.cpu.scores;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.mask.DenseTerm;
import io.github.ulysses4j.attention.mask.Positions;
import io.github.ulysses4j.attention.mask.RowMask;
import io.github.ulysses4j.attention.mask.SequenceMask;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.Workers;
import java.util.ArrayList;
import org.jspecify.annotations.Nullable;

/**
 * A summary of a call's dense mask, with a byte for each cell of 16 queries and 16 keys. It is made
 * once for all the heads and batch rows that share the mask, and only where the other masks leave
 * anything visible.
 *
 * <p>A <i>line</i> is a row of the mask, or a column if that is what is contiguous in memory. A
 * <i>stripe</i> is the cells of 16 consecutive lines.
 */
public final class DenseCells {
  static final int SIZE = 16;

  /** The bit of a cell that has a visible score. */
  static final int SHOWS = 1;

  /** The bit of a cell that hides a score, or adds anything but 0 to one. */
  static final int CHANGES = 2;

  /** The fewest elements in a work item, so that a small mask wakes no other thread. */
  private static final long ELEMENTS_PER_ITEM = 1 << 18;

  final DenseTerm mask;
  private final AttentionCall call;
  private final boolean keyLines;
  private final long lines;
  private final long lineLength;

  // A broadcast axis counts as one batch row, head or stripe.
  private final int batchRows;
  private final int heads;
  private final int stripesPerHead;
  private final Stripe[] stripes;

  @SuppressWarnings("ArrayRecordComponent") // never compared
  private record Stripe(long firstCell, byte[] cells) {}

  private DenseCells(AttentionCall call, DenseTerm mask) {
    this.call = call;
    this.mask = mask;
    keyLines = mask.stride(2) == 1 && mask.stride(3) != 1;
    lines = (keyLines ? call.k() : call.q()).size(1);
    lineLength = (keyLines ? call.q() : call.k()).size(1);
    batchRows = distinct(0, call.q().size(0));
    heads = distinct(1, call.q().size(2));
    stripesPerHead = distinct(keyLines ? 3 : 2, Math.ceilDiv(lines, SIZE));
    stripes = new Stripe[Math.toIntExact((long) batchRows * heads * stripesPerHead)];
  }

  private int distinct(int axis, long count) {
    return Math.toIntExact(mask.stride(axis) == 0 ? Math.min(1, count) : count);
  }

  /** Reads the call's dense mask on these threads. Returns null if there is none. */
  static @Nullable DenseCells of(AttentionCall call, Workers workers) {
    Tensor mask = call.options().mask().orElse(null);
    if (mask == null) {
      return null;
    }
    var cells = new DenseCells(call, new DenseTerm(mask));
    cells.summarize(workers);
    return cells;
  }

  /** Returns the bits of a cell. One that the other masks hide may have none. */
  int contents(long batchRow, int head, long queryCell, long keyCell) {
    int slice = (batchRows == 1 ? 0 : (int) batchRow) * heads + (heads == 1 ? 0 : head);
    int index = stripesPerHead == 1 ? 0 : (int) (keyLines ? keyCell : queryCell);
    Stripe stripe = stripes[slice * stripesPerHead + index];
    long cell = (keyLines ? queryCell : keyCell) - stripe.firstCell;
    return cell >= 0 && cell < stripe.cells.length ? stripe.cells[(int) cell] : 0;
  }

  private void summarize(Workers workers) {
    long perItem = Math.ceilDiv(ELEMENTS_PER_ITEM, SIZE * Math.max(1, lineLength));
    workers.forEach(
        Math.ceilDiv(stripes.length, perItem),
        _ -> {
          var elements = new TermElements(call, mask);
          return item -> {
            long end = Math.min(stripes.length, (item + 1) * perItem);
            for (int index = (int) (item * perItem); index < end; index++) {
              stripes[index] = readStripe(elements, index);
            }
          };
        });
  }

  private Stripe readStripe(TermElements elements, int index) {
    int batchRow = index / stripesPerHead / heads;
    int head = index / stripesPerHead % heads;
    long start = (long) (index % stripesPerHead) * SIZE;
    long end = stripesPerHead == 1 ? lines : Math.min(lines, start + SIZE);
    Positions seen = seenPart(batchRow, start, end);
    if (seen.isEmpty()) {
      return new Stripe(0, new byte[0]);
    }
    long firstCell = seen.start() / SIZE;
    long from = firstCell * SIZE;
    byte[] cells = new byte[Math.toIntExact(Math.ceilDiv(seen.end() - from, SIZE))];
    long distinctEnd = mask.stride(keyLines ? 3 : 2) == 0 ? start + 1 : end;
    for (long line = start; line < distinctEnd; line++) {
      long first = elements.index(batchRow, head, keyLines ? from : line, keyLines ? line : from);
      addLine(cells, elements, first, seen.end() - from);
    }
    return new Stripe(firstCell, cells);
  }

  /** Returns the part of these lines outside which the other masks hide everything. */
  private Positions seenPart(int batchRow, long start, long end) {
    SequenceMask sequence = SequenceMask.of(call);
    long sharing = batchRows == 1 && sequence.rows().size() > 1 ? call.q().size(0) : 1;
    long firstQuery = call.firstQuery();
    long firstKey = call.firstKey();
    var parts = new ArrayList<Positions>();
    for (long i = 0; i < sharing; i++) {
      RowMask row = sequence.row(call.firstBatchRow() + batchRow + i);
      if (keyLines) {
        parts.add(
            row.queriesSeeing(
                firstKey + start, firstKey + end, firstQuery, firstQuery + lineLength));
      } else {
        row.addKeysSeenBy(firstQuery + start, firstQuery + end, parts);
      }
    }
    Positions hull = parts.stream().reduce(Positions.NONE, Positions::hull);
    long first = keyLines ? firstQuery : firstKey;
    return new Positions(hull.start() - first, hull.end() - first).within(0, lineLength);
  }

  /** Adds a line run by run. A cell that already has both bits needs no more reading. */
  private void addLine(byte[] cells, TermElements elements, long first, long length) {
    long stride = mask.stride(keyLines ? 2 : 3);
    for (long at = 0; at < length; ) {
      int cell = (int) (at / SIZE);
      if (cells[cell] == (SHOWS | CHANGES)) {
        at = (cell + 1L) * SIZE;
        continue;
      }
      float term = elements.get(first + at * stride);
      int bits = term == 0 ? SHOWS : term == Float.NEGATIVE_INFINITY ? CHANGES : SHOWS | CHANGES;
      at += elements.runLength(first + at * stride, stride, length - at);
      for (int end = (int) Math.ceilDiv(at, SIZE); cell < end; cell++) {
        cells[cell] = (byte) (cells[cell] | bits);
      }
    }
  }
}
