package io.github.ulysses4j.attention.testing;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.KeyRanges;
import io.github.ulysses4j.attention.Padding;
import io.github.ulysses4j.attention.testing.CaseMasks.Dense;
import io.github.ulysses4j.attention.testing.CaseMasks.KeyMaskKind;
import io.github.ulysses4j.attention.testing.CaseMasks.Pad;
import io.github.ulysses4j.attention.testing.CaseMasks.RangeKind;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.Random;

/** The random data of a case's {@link CaseMasks}, as row-major host arrays. */
public final class MaskInputs {
  /** {@code [batch, keys]}. */
  public final int[] keyMask;

  /** {@code [batch or 1, queries, 1 or 2, 2]}. */
  public final int[] ranges;

  /** What the dense mask adds, which is 0 or −∞ if it is bool. */
  public final float[] mask;

  public final float[] bias;
  public final float[] dlse;
  private final AttentionCase spec;
  private final CaseMasks masks;

  MaskInputs(AttentionCase spec) {
    this.spec = spec;
    masks = spec.masks;
    var random = new Random(~spec.seed);
    keyMask = masks.keyMask == null ? new int[0] : drawKeyMask(random);
    ranges = hasTable() ? drawRanges(random) : new int[0];
    mask = masks.mask == null ? new float[0] : drawMask(random);
    bias = new float[masks.bias == null ? 0 : CaseInputs.count(masks.bias.shape(spec))];
    for (int i = 0; i < bias.length; i++) {
      bias[i] = (float) CaseInputs.round(masks.bias.dtype(), random.nextGaussian());
    }
    dlse = new float[masks.dlse ? CaseInputs.count(spec.lseShape()) : 0];
    for (int i = 0; i < dlse.length; i++) {
      dlse[i] = (float) random.nextGaussian();
    }
  }

  boolean hasTable() {
    return masks.ranges != null && masks.ranges.kind().isListed();
  }

  int rangesPerQuery() {
    return masks.ranges.kind() == RangeKind.ONE_LISTED ? 1 : 2;
  }

  private int[] drawKeyMask(Random random) {
    int[] flags = new int[spec.batch * spec.keys];
    for (int row = 0; row < spec.batch; row++) {
      int first = random.nextInt(spec.keys / 3 + 1);
      int end = spec.keys - random.nextInt(spec.keys / 3 + 1);
      int gap = random.nextInt(spec.keys + 1);
      int gapEnd = gap + random.nextInt(spec.keys / 3 + 1);
      for (int key = first; key < end; key++) {
        boolean hole = (key >= gap && key < gapEnd) || (key < gap && random.nextInt(16) == 0);
        flags[row * spec.keys + key] = masks.keyMask == KeyMaskKind.HOLES && hole ? 0 : 1 + key % 2;
      }
    }
    return flags;
  }

  /** Ranges stay or slide for a run of queries, so that tiles are hidden, whole and partial. */
  private int[] drawRanges(Random random) {
    int width = 2 * rangesPerQuery();
    int[] edges = new int[masks.ranges.rows().length * spec.queries * width];
    int[] slopes = new int[width];
    for (int at = 0, left = 0; at < edges.length; at += width, left--) {
      boolean drawsAnew = left <= 0 || masks.ranges.kind() == RangeKind.SCATTERED;
      left = drawsAnew ? 1 + random.nextInt(spec.queries / 2 + 1) : left;
      for (int i = 0; i < width; i++) {
        slopes[i] = drawsAnew ? random.nextInt(2) : slopes[i];
        int least = i % 2 == 0 || random.nextInt(10) == 0 ? 0 : edges[at + i - 1];
        edges[at + i] =
            drawsAnew
                ? random.nextInt(least, spec.keys + 1)
                : Math.min(spec.keys, edges[at + i - width] + slopes[i]);
      }
    }
    return edges;
  }

  /** Squares of the mask are all hidden, all shown or mixed. */
  private float[] drawMask(Random random) {
    long[] shape = masks.mask.shape(spec);
    float[] terms = new float[CaseInputs.count(shape)];
    int side = 1 + Math.max(spec.queries, spec.keys) / 3;
    int[] kinds = random.ints(61, 0, 4).toArray();
    for (int i = 0; i < terms.length; i++) {
      long line = i / shape[3];
      long square = line / shape[2] * 16 + line % shape[2] / side * 4 + i % shape[3] / side;
      int kind = kinds[(int) (square % kinds.length)];
      boolean adds = masks.mask.dtype() != DType.BOOL && kind != 1;
      terms[i] =
          kind == 0 || (kind > 1 && random.nextInt(4) == 0)
              ? Float.NEGATIVE_INFINITY
              : adds ? (float) CaseInputs.round(masks.mask.dtype(), random.nextGaussian()) : 0;
    }
    return terms;
  }

  /** Returns a pair's index in a tensor of this shape, whose axes of size 1 are broadcast. */
  static int indexIn(long[] shape, int... pair) {
    long index = 0;
    for (int axis = 0; axis < 4; axis++) {
      index = index * shape[axis] + (shape[axis] == 1 ? 0 : pair[axis]);
    }
    return (int) index;
  }

  /** Returns what the dense mask adds to a score. */
  float maskAt(int... pair) {
    return masks.mask == null ? 0 : mask[indexIn(masks.mask.shape(spec), pair)];
  }

  float biasAt(int... pair) {
    return masks.bias == null ? 0 : bias[indexIn(masks.bias.shape(spec), pair)];
  }

  /** Adds the masks to options, with their tensors in the arena. */
  AttentionOptions addTo(AttentionOptions given, TensorArena arena) {
    AttentionOptions options = given;
    if (masks.queryBoundaries != null) {
      options = options.withDocuments(masks.queryBoundaries, masks.keyBoundaries);
    }
    if (masks.keyPad != null) {
      options =
          masks.queryPad == null
              ? options.withPadding(padding(masks.keyPad))
              : options.withPadding(padding(masks.queryPad), padding(masks.keyPad));
    }
    if (masks.keyMask != null) {
      options = options.withKeyMask(ints(keyMask, spec.batch, spec.keys));
    }
    if (masks.ranges != null) {
      options = options.withKeyRanges(keyRanges());
    }
    if (masks.mask != null) {
      float[] values = mask.clone();
      for (int i = 0; i < values.length && masks.mask.dtype() == DType.BOOL; i++) {
        values[i] = values[i] == 0 ? 1 : 0;
      }
      options = options.withMask(tensor(masks.mask, values, arena));
    }
    if (masks.bias != null) {
      Tensor tensor = tensor(masks.bias, bias, arena);
      options = masks.trainsBias ? options.withTrainableBias(tensor) : options.withBias(tensor);
    }
    return options;
  }

  private static Padding padding(Pad pad) {
    return switch (pad.kind()) {
      case RIGHT -> Padding.right(pad.sizes());
      case LEFT -> Padding.left(pad.sizes());
      case LEADING -> Padding.leading(pad.sizes());
    };
  }

  private KeyRanges keyRanges() {
    long[][] rows = masks.ranges.rows();
    return switch (masks.ranges.kind()) {
      case PREFIX_LM -> KeyRanges.prefixLm(Arrays.stream(rows).mapToLong(row -> row[0]).toArray());
      case SPANS -> KeyRanges.causalWithSpans(rows);
      case CHUNKS -> KeyRanges.chunks(rows[0][0]);
      case SHARED_PREFIX -> KeyRanges.sharedPrefix(rows);
      case FIRST_AND_WINDOW -> KeyRanges.firstTokensAndWindow(rows[0][0], rows[0][1]);
      default -> KeyRanges.of(ints(ranges, rows.length, spec.queries, rangesPerQuery(), 2));
    };
  }

  private static Tensor ints(int[] values, long... shape) {
    return Tensor.wrap(MemorySegment.ofArray(values), DType.I32, shape);
  }

  private Tensor tensor(Dense dense, float[] values, TensorArena arena) {
    Tensor source = Tensor.wrap(values, dense.shape(spec));
    Tensor stored = dense.strides().copyOf(arena, dense.dtype(), source);
    return dense.expanded() ? stored.expand(dense.givenShape(spec)) : stored;
  }
}
