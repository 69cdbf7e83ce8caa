package io.github.ulysses4j.attention.cpu.decode;

import static io.github.ulysses4j.memory.cpu.GemvBlock.LONGEST_RUN;
import static io.github.ulysses4j.memory.cpu.GemvBlock.MOST_ROWS;
import static io.github.ulysses4j.memory.cpu.GemvBlock.RUNS;
import static io.github.ulysses4j.memory.cpu.Panels.PANEL;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.cpu.decode.PageSegments.Strided;
import io.github.ulysses4j.attention.cpu.kernels.Exp2;
import io.github.ulysses4j.attention.cpu.kernels.HeadRows;
import io.github.ulysses4j.attention.cpu.kernels.PanelKernels;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.Queries;
import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.attention.mask.Segment;
import io.github.ulysses4j.memory.Workers;
import io.github.ulysses4j.memory.cpu.GemvBlock;
import io.github.ulysses4j.memory.cpu.GemvKernels;
import io.github.ulysses4j.memory.cpu.Workspace;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * One thread's part of a flash-decoding call. It reads a split's keys and values in place from
 * their pages, one block at a time. A block is up to four runs of consecutive keys. In the softmax,
 * the keys run along the vector lanes.
 */
final class DecodeWorker {
  private final KvSplits splits;
  private final Queries queries;
  private final AttentionOptions options;
  private final PanelKernels kernels;
  private final Workers.Loop loop;
  private final HeadRows q;
  private final GemvBlock keys;
  private final GemvBlock values;
  private final @Nullable Int8GemvBlock int8Keys;
  private final @Nullable Int8GemvBlock int8Values;
  private final float scale;
  private final float[] maxima;
  private final float[] sums;
  private final float[] factors = new float[LONGEST_RUN];
  private final short[] factorBits = new short[LONGEST_RUN];

  // Offsets into w.
  private final int queryVectors;
  private final int outputs;
  private final int scores;
  private final int shifts;
  private final int scratch;
  private final float[] w;

  // The current item.
  private long batchRow;
  private int kvHead;
  private Band band;
  private int firstQuery;
  private int rows;

  // The current block. The scores of each run start pitch floats after those of the run before.
  private final List<Run> block = new ArrayList<>();
  private int pitch;

  /** Consecutive keys of one page. */
  private record Run(PageSegments page, long token, int count) {}

  DecodeWorker(KvSplits splits, GemvKernels gemv, PanelKernels kernels, Workers.Loop loop) {
    this.splits = splits;
    this.kernels = kernels;
    this.loop = loop;
    queries = splits.queries;
    options = queries.options();
    band = queries.visible().band();
    q = new HeadRows(queries.q());
    scale = options.scale(q.dim);
    maxima = new float[splits.mostRows];
    sums = new float[splits.mostRows];

    var workspace = new Workspace();
    Page any = splits.pages.pages().getFirst();
    int partials = GemvBlock.reservePartials(workspace);
    keys = new GemvBlock(gemv, any.k().dtype(), q.dim, partials);
    values = new GemvBlock(gemv, any.v().dtype(), splits.valueDim, partials);
    int8Keys = any.scales() == null ? null : new Int8GemvBlock(keys, q.dim, workspace);
    int8Values =
        any.scales() == null ? null : new Int8GemvBlock(values, splits.valueDim, workspace);
    queryVectors = workspace.reserve(splits.mostRows * keys.floats());
    outputs = workspace.reserve(splits.mostRows * values.floats());
    scores = workspace.reserve(splits.mostRows * MOST_ROWS);
    shifts = workspace.reserve(PANEL);
    scratch = workspace.reserve(MOST_ROWS);
    w = workspace.array();
  }

  void run(int item) {
    begin(item);
    long end = splits.split(item).end();
    for (long index = splits.split(item).start(); index < end; ) {
      loop.checkRunning();
      index = nextBlock(index, end);
      multiplyByKeys(); // S = Q Kᵀ
      for (int row = 0; row < rows; row++) {
        scaleAndMask(row);
        updateSoftmax(row); // S becomes P, and O is rescaled
      }
      addValues(); // O += P V
    }
    finish(splits.resultOf(item, rows));
  }

  /** Makes the next runs the current block, and returns the index of the first key after them. */
  private long nextBlock(long start, long end) {
    long wanted = Math.min(LONGEST_RUN, Math.ceilDiv(end - start, RUNS));
    block.clear();
    pitch = 0;
    long index = start;
    while (index < end && block.size() < RUNS) {
      int number = splits.pages.pageOf(index);
      long token = index - splits.pages.firstOf(number);
      int count = (int) Math.min(wanted, Math.min(end, splits.pages.firstOf(number + 1)) - index);
      block.add(new Run(splits.segments.get(number), token, count));
      pitch = Math.max(pitch, count);
      index += count;
    }
    return index;
  }

  private void begin(int item) {
    batchRow = splits.split(item).batchRow();
    Segment real = queries.visible().row(batchRow);
    band = real.band();
    firstQuery = (int) real.queryStart();
    rows = (int) (real.queryEnd() - firstQuery) * queries.group();
    kvHead = splits.kvHead(item);
    for (int row = 0; row < rows; row++) {
      float[] query = q.at(batchRow, headOf(row)).read(queryOf(row));
      keys.arrange(w, queryVectors + row * keys.floats(), query);
    }
    Arrays.fill(w, outputs, outputs + rows * values.floats(), 0);
    Arrays.fill(maxima, Float.NEGATIVE_INFINITY);
    Arrays.fill(sums, 0);
  }

  private int queryOf(int row) {
    return firstQuery + row / queries.group();
  }

  private int headOf(int row) {
    return kvHead * queries.group() + row % queries.group();
  }

  /** The first row loads the block from memory, and the others find it in the processor's cache. */
  private void multiplyByKeys() {
    selectRuns(keys, PageSegments::k);
    if (int8Keys == null) {
      for (int row = 0; row < rows; row++) {
        keys.dots(w, scores + row * MOST_ROWS, queryVectors + row * keys.floats());
      }
      return;
    }
    loadGrids(int8Keys, PageSegments::int8Keys);
    for (int row = 0; row < rows; row++) {
      int query = queryVectors + row * keys.floats();
      int8Keys.dots(w, scores + row * MOST_ROWS, block.size(), pitch, query);
    }
    applyScales(PageSegments::int8Keys);
  }

  private void addValues() {
    selectRuns(values, PageSegments::v);
    if (int8Values == null) {
      for (int row = 0; row < rows; row++) {
        values.addWeighted(w, outputs + row * values.floats(), scores + row * MOST_ROWS);
      }
      return;
    }
    applyScales(PageSegments::int8Values);
    loadGrids(int8Values, PageSegments::int8Values);
    for (int row = 0; row < rows; row++) {
      int sum = outputs + row * values.floats();
      int8Values.addWeighted(w, sum, scores + row * MOST_ROWS, block.size(), pitch);
    }
  }

  private void selectRuns(GemvBlock target, Function<PageSegments, Strided> side) {
    target.begin(pitch);
    for (Run run : block) {
      Strided tensor = side.apply(run.page());
      long first = tensor.indexOf(batchRow, run.token(), kvHead);
      target.add(tensor.memory(), first, tensor.tokenStride(), run.count());
    }
  }

  private void loadGrids(
      Int8GemvBlock target, Function<PageSegments, @Nullable Int8Parameters> side) {
    for (int index = 0; index < block.size(); index++) {
      Int8Parameters page = Objects.requireNonNull(side.apply(block.get(index).page()));
      target.loadGrids(index, page, batchRow, kvHead);
    }
  }

  /** Multiplies each score by its int8 key's scale, or each weight by its int8 value's scale. */
  private void applyScales(Function<PageSegments, @Nullable Int8Parameters> side) {
    for (int index = 0; index < block.size(); index++) {
      Run run = block.get(index);
      Int8Parameters page = Objects.requireNonNull(side.apply(run.page()));
      page.readScales(factors, factorBits, batchRow, run.token(), kvHead, run.count());
      for (int row = 0; row < rows; row++) {
        multiply(w, scores + row * MOST_ROWS + index * pitch, run.count(), factors);
      }
    }
  }

  /** Scales, caps, biases and masks a row's scores, and sets the padding after each run to −∞. */
  private void scaleAndMask(int row) {
    int first = scores + row * MOST_ROWS;
    int query = queryOf(row);
    if (options.softcap() != 0) {
      kernels.softcap(w, first, scratch, panelRows(), scale / options.softcap(), options.softcap());
    } else {
      multiply(w, first, block.size() * pitch, scale);
    }
    int at = first;
    for (Run run : block) {
      long position = run.page().start() + run.token();
      if (options.hasAlibi()) {
        float slope = options.alibiSlope(queries.firstHead() + headOf(row));
        float distance = (float) (query + band.diagonal() - position);
        for (int i = 0; i < run.count(); i++) {
          w[at + i] -= slope * Math.abs(distance - i);
        }
      }
      int from = Math.clamp(band.start(query) - position, 0, run.count());
      int to = Math.clamp(band.end(query + 1L) - position, from, run.count());
      Arrays.fill(w, at, at + from, Float.NEGATIVE_INFINITY);
      Arrays.fill(w, at + to, at + pitch, Float.NEGATIVE_INFINITY);
      at += pitch;
    }
    Arrays.fill(w, at, first + panelRows() * PANEL, Float.NEGATIVE_INFINITY);
  }

  private void updateSoftmax(int row) {
    int at = scores + row * MOST_ROWS;
    kernels.columnMaxima(w, scratch, at, panelRows());
    float max = maxima[row];
    for (int i = 0; i < PANEL; i++) {
      max = w[scratch + i] > max ? w[scratch + i] : max;
    }
    if (max > maxima[row]) {
      float rescale = Exp2.of(maxima[row] - max, Exp2.LOG2_E);
      multiply(w, outputs + row * values.floats(), values.floats(), rescale);
      sums[row] *= rescale;
      maxima[row] = max;
    }
    // A row that has seen no key is shifted by 0, since −∞ − (−∞) would be NaN.
    Arrays.fill(w, shifts, shifts + PANEL, max == Float.NEGATIVE_INFINITY ? 0 : max);
    kernels.exponentiate(w, scratch, at, panelRows(), shifts, Exp2.LOG2_E);
    float sum = 0;
    for (int i = 0; i < PANEL; i += 4) {
      sum += (w[scratch + i] + w[scratch + i + 1]) + (w[scratch + i + 2] + w[scratch + i + 3]);
    }
    sums[row] += sum;
  }

  private int panelRows() {
    return Math.ceilDiv(RUNS * pitch, PANEL);
  }

  private static void multiply(float[] w, int at, int count, float factor) {
    for (int i = at; i < at + count; i++) {
      w[i] *= factor;
    }
  }

  private static void multiply(float[] w, int at, int count, float[] factors) {
    for (int i = 0; i < count; i++) {
      w[at + i] *= factors[i];
    }
  }

  private void finish(float[] result) {
    for (int row = 0; row < rows; row++) {
      int at = row * (splits.valueDim + 2);
      for (int d = 0; d < splits.valueDim; d++) {
        result[at + d] = w[outputs + row * values.floats() + values.placeOf(d)];
      }
      result[at + splits.valueDim] = sums[row];
      result[at + splits.valueDim + 1] = maxima[row];
    }
  }
}
