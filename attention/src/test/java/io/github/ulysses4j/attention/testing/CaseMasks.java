package io.github.ulysses4j.attention.testing;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.BOOL;
import static io.github.ulysses4j.memory.DType.F16;
import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.memory.DType;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.Random;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/**
 * The masks of an {@link AttentionCase} beyond the band, plain documents and the block mask, and
 * its bias and gradient through the lse. {@link MaskInputs} draws their data. Each setter changes
 * this object and returns it.
 */
public final class CaseMasks {
  public long[] queryBoundaries;
  public long[] keyBoundaries;

  /** Null for self-attention's one padding, and for none. */
  public Pad queryPad;

  public Pad keyPad;
  public KeyMaskKind keyMask;
  public Ranges ranges;
  public Dense mask;
  public Dense bias;
  public boolean trainsBias;
  public boolean dlse;

  public enum PadKind {
    RIGHT,
    LEFT,
    LEADING
  }

  @SuppressWarnings("ArrayRecordComponent") // never compared
  public record Pad(PadKind kind, long... sizes) {
    @Override
    public String toString() {
      return kind + Arrays.toString(sizes);
    }
  }

  public enum KeyMaskKind {
    /** Zeros at both ends of each row. */
    EDGES,
    /** Also single zeros and a run of them in the middle. */
    HOLES
  }

  public enum RangeKind {
    /** A table of one range, or two, for each query. Neighbouring queries have similar ranges. */
    ONE_LISTED,
    TWO_LISTED,
    /** A table of two ranges that are drawn anew for each query. */
    SCATTERED,
    PREFIX_LM,
    SPANS,
    CHUNKS,
    SHARED_PREFIX,
    FIRST_AND_WINDOW;

    boolean isListed() {
      return compareTo(SCATTERED) <= 0;
    }
  }

  /**
   * {@code rows} has the arguments for each batch row, or for all. A table uses only its length.
   */
  @SuppressWarnings("ArrayRecordComponent") // never compared
  public record Ranges(RangeKind kind, long[]... rows) {
    @Override
    public String toString() {
      return kind + Arrays.deepToString(rows);
    }
  }

  /**
   * A dense mask or a bias.
   *
   * @param axes those of "bhqk" that are not broadcast
   * @param expanded whether broadcast axes have their full size, with a stride of 0
   */
  public record Dense(DType dtype, String axes, boolean expanded, StridePattern strides) {
    public Dense(DType dtype, String axes) {
      this(dtype, axes, false, StridePattern.CONTIGUOUS);
    }

    /** Returns the shape of the stored elements. */
    public long[] shape(AttentionCase spec) {
      long[] shape = wholeShape(spec);
      Arrays.setAll(shape, axis -> axes.indexOf("bhqk".charAt(axis)) >= 0 ? shape[axis] : 1);
      return shape;
    }

    /** Returns the shape of the tensor that the library gets. */
    public long[] givenShape(AttentionCase spec) {
      return expanded ? wholeShape(spec) : shape(spec);
    }

    private static long[] wholeShape(AttentionCase spec) {
      return new long[] {spec.batch, spec.heads, spec.queries, spec.keys};
    }
  }

  public CaseMasks documents(long[] queries, long[] keys) {
    queryBoundaries = queries;
    keyBoundaries = keys;
    return this;
  }

  public CaseMasks padding(PadKind kind, long... sizes) {
    return padding(null, new Pad(kind, sizes));
  }

  public CaseMasks padding(Pad queries, Pad keys) {
    queryPad = queries;
    keyPad = keys;
    return this;
  }

  public CaseMasks keyMask(KeyMaskKind kind) {
    keyMask = kind;
    return this;
  }

  public CaseMasks ranges(RangeKind kind, long[]... rows) {
    ranges = new Ranges(kind, rows.length == 0 ? new long[1][0] : rows);
    return this;
  }

  public CaseMasks mask(DType dtype, String axes) {
    mask = new Dense(dtype, axes);
    return this;
  }

  public CaseMasks bias(DType dtype, String axes) {
    bias = new Dense(dtype, axes);
    return this;
  }

  public CaseMasks trainableBias(DType dtype, String axes) {
    trainsBias = true;
    return bias(dtype, axes);
  }

  public CaseMasks dlse() {
    dlse = true;
    return this;
  }

  public boolean isEmpty() {
    return toString().isEmpty();
  }

  /** Draws masks that fit a case, at least one of them. It may change the case's own masks. */
  static CaseMasks random(AttentionCase spec, Random random) {
    var masks = new CaseMasks();
    while (masks.isEmpty()) {
      masks.drawEdges(spec, random);
      if (random.nextBoolean()) {
        masks.drawRanges(spec, random);
      }
      masks.mask = random.nextInt(4) == 0 ? dense(random, BOOL, BOOL, F32, BF16) : null;
      masks.bias = random.nextInt(3) == 0 ? dense(random, F32, BF16, F16) : null;
      masks.trainsBias = masks.bias != null && random.nextInt(3) > 0;
      masks.dlse = random.nextInt(3) == 0;
    }
    return masks;
  }

  private void drawEdges(AttentionCase spec, Random random) {
    if (random.nextInt(4) == 0) {
      int inner = random.nextInt(5);
      documents(boundaries(random, inner, spec.queries), boundaries(random, inner, spec.keys));
      spec.documents = null;
    }
    if (random.nextInt(3) == 0) {
      keyPad = pad(random, spec, spec.keys);
      boolean fitsBoth = spec.queries == spec.keys || keyPad.kind == PadKind.LEADING;
      queryPad = fitsBoth && random.nextBoolean() ? null : pad(random, spec, spec.queries);
    }
    keyMask = random.nextInt(4) == 0 ? oneOf(random, KeyMaskKind.values()) : null;
  }

  private void drawRanges(AttentionCase spec, Random random) {
    RangeKind kind = oneOf(random, RangeKind.values());
    boolean shared = kind == RangeKind.CHUNKS || kind == RangeKind.FIRST_AND_WINDOW;
    long[][] rows = new long[shared ? 1 : rowCount(random, spec)][];
    long bound = spec.keys + 1L;
    Arrays.setAll(
        rows,
        _ ->
            switch (kind) {
              case PREFIX_LM -> new long[] {random.nextLong(bound)};
              case SPANS -> random.longs(2L * random.nextInt(4), 0, bound).sorted().toArray();
              case CHUNKS -> new long[] {1 + random.nextLong(bound / 2 + 1)};
              case SHARED_PREFIX -> boundaries(random, random.nextInt(5), spec.keys);
              case FIRST_AND_WINDOW -> random.longs(2, 0, bound / 3 + 1).toArray();
              default -> new long[0];
            });
    ranges(kind, rows);
    spec.causal &= kind != RangeKind.PREFIX_LM && kind != RangeKind.SPANS;
  }

  private static <T> T oneOf(Random random, T[] choices) {
    return choices[random.nextInt(choices.length)];
  }

  private static int rowCount(Random random, AttentionCase spec) {
    return random.nextInt(3) == 0 ? 1 : spec.batch;
  }

  private static long[] boundaries(Random random, int inner, int length) {
    return LongStream.concat(LongStream.of(0, length), random.longs(inner, 0, length + 1L))
        .sorted()
        .toArray();
  }

  public static Pad pad(Random random, AttentionCase spec, int length) {
    PadKind kind = PadKind.values()[random.nextInt(3)];
    long[] sizes = new long[rowCount(random, spec)];
    for (int row = 0; row < sizes.length; row++) {
      long padding = random.nextInt((random.nextInt(5) == 0 ? length : length / 2) + 1);
      sizes[row] = kind == PadKind.LEADING ? padding : length - padding;
    }
    return new Pad(kind, sizes);
  }

  private static Dense dense(Random random, DType... types) {
    List<String> axes =
        List.of("bhqk", "bqk", "hqk", "qk", "bk", "hk", "bhk", "k", "bhq", "bq", "h", "");
    return new Dense(
        types[random.nextInt(types.length)],
        axes.get(random.nextInt(random.nextBoolean() ? 5 : axes.size())),
        random.nextInt(4) == 0,
        oneOf(random, StridePattern.values()));
  }

  @Override
  public String toString() {
    return Stream.of(
            queryBoundaries == null
                ? null
                : "documents " + Arrays.toString(queryBoundaries) + Arrays.toString(keyBoundaries),
            keyPad == null ? null : "padding " + (queryPad == null ? "" : queryPad + " ") + keyPad,
            keyMask == null ? null : "key mask with " + keyMask,
            ranges == null ? null : "ranges " + ranges,
            mask == null ? null : "mask " + mask,
            bias == null ? null : (trainsBias ? "trainable bias " : "bias ") + bias,
            dlse ? "dlse" : null)
        .filter(Objects::nonNull)
        .map(text -> ", " + text)
        .collect(Collectors.joining());
  }
}
