package io.github.ulysses4j.jmh.support;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.KeyRanges;
import io.github.ulysses4j.attention.Padding;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.function.IntBinaryOperator;

/** One mask at one size, stated twice: as the library's options, and pair by pair for the check. */
public record MaskWorkload(MaskVariant variant, int seq, int heads) {
  private static final int FIRST_TOKENS = 4;
  private static final int SCATTER = 61;

  public int batch() {
    return variant == MaskVariant.RIGHT_PADDING || variant == MaskVariant.LEFT_PADDING ? 3 : 1;
  }

  /** Returns the real tokens of a batch row. */
  public int length(int row) {
    return seq - row * (3 * seq / 8 + 1);
  }

  /** Returns the options, with their large tensors in the arena. */
  public AttentionOptions options(TensorArena arena) {
    AttentionOptions causal = AttentionOptions.causal();
    AttentionOptions full = AttentionOptions.full();
    return switch (variant) {
      case CAUSAL -> causal;
      case RIGHT_PADDING -> causal.withPadding(Padding.right(length(0), length(1), length(2)));
      case LEFT_PADDING -> causal.withPadding(Padding.left(length(0), length(1), length(2)));
      case KEY_MASK -> causal.withKeyMask(integers((_, key) -> isReal(key) ? 1 : 0, 1, seq));
      case SEPARATE_DOCUMENTS -> full.withDocuments(eighths(0, 1, 4, 8), eighths(0, 3, 6, 8));
      case PREFIX_LM -> full.withKeyRanges(KeyRanges.prefixLm(eighth(2)));
      case SPANS -> full.withKeyRanges(KeyRanges.causalWithSpans(spans()));
      case CHUNKS -> causal.withKeyRanges(KeyRanges.chunks(eighth(2)));
      case SHARED_PREFIX ->
          causal.withKeyRanges(KeyRanges.sharedPrefix(eighths(0, 2, 3, 4, 5, 6, 7, 8)));
      case FIRST_TOKENS_AND_WINDOW ->
          causal.withKeyRanges(KeyRanges.firstTokensAndWindow(FIRST_TOKENS, eighth(2)));
      case LISTED_RANGES ->
          full.withKeyRanges(KeyRanges.of(integers(this::edge, seq, 4).reshape(1, seq, 2, 2)));
      case DENSE_BOOL_MASK -> full.withMask(dense(arena, DType.BOOL, 1));
      case DENSE_FLOAT_MASK -> full.withMask(dense(arena, DType.F32, 1));
      case SCATTERED_BOOL_MASK -> causal.withMask(dense(arena, DType.BOOL, 1));
      case BIAS -> causal.withBias(dense(arena, DType.F32, heads));
      case BF16_BIAS -> causal.withBias(dense(arena, DType.BF16, heads));
      case TRAINABLE_BIAS -> causal.withTrainableBias(dense(arena, DType.F32, heads));
    };
  }

  /** Returns what the options should do to the scores of a batch row. */
  public ScoreTerms terms(int row) {
    return (head, query, key) ->
        sees(row, query, key) ? bias(head, query, key) : Double.NEGATIVE_INFINITY;
  }

  private boolean sees(int row, int query, int key) {
    boolean earlier = key <= query;
    return switch (variant) {
      case CAUSAL, BIAS, BF16_BIAS, TRAINABLE_BIAS -> earlier;
      case RIGHT_PADDING -> earlier && query < length(row);
      case LEFT_PADDING -> earlier && key >= seq - length(row);
      case KEY_MASK -> earlier && isReal(key);
      case SEPARATE_DOCUMENTS ->
          (query < eighth(1)) == (key < eighth(3)) && (query < eighth(4)) == (key < eighth(6));
      case PREFIX_LM, DENSE_BOOL_MASK, DENSE_FLOAT_MASK -> earlier || key < eighth(2);
      case SPANS -> earlier || (eighthOf(query) == eighthOf(key) && isInSpan(key));
      case CHUNKS -> earlier && query / eighth(2) == key / eighth(2);
      case SHARED_PREFIX -> earlier && (key < eighth(2) || eighthOf(query) == eighthOf(key));
      case FIRST_TOKENS_AND_WINDOW -> earlier && (key < FIRST_TOKENS || query - key <= eighth(2));
      case LISTED_RANGES ->
          (key >= query / 4 && key < query / 2) || (earlier && query - key < eighth(1));
      case SCATTERED_BOOL_MASK -> earlier && (query + 3 * key) % SCATTER != 1;
    };
  }

  private float bias(int head, int query, int key) {
    return switch (variant) {
      case BIAS, BF16_BIAS, TRAINABLE_BIAS -> ((3 * query + 7 * key + 11 * head) & 63) / 32f - 1;
      default -> 0;
    };
  }

  private boolean isReal(int key) {
    return key >= seq / 16 && (key < eighth(3) || key >= eighth(4)) && key % 64 != 63;
  }

  private int edge(int query, int index) {
    return switch (index) {
      case 0 -> query / 4;
      case 1 -> query / 2;
      case 2 -> Math.max(0, query + 1 - eighth(1));
      default -> query + 1;
    };
  }

  /** Returns the position after this many eighths of the sequence. */
  private int eighth(int count) {
    return count * seq / 8;
  }

  private int eighthOf(int position) {
    return (8 * position + 7) / seq;
  }

  private long[] eighths(int... counts) {
    return Arrays.stream(counts).mapToLong(this::eighth).toArray();
  }

  private long[] spans() {
    long[] edges = new long[16];
    Arrays.setAll(edges, i -> eighth(i / 2) + i % 2 * (seq / 32L));
    return edges;
  }

  private boolean isInSpan(int position) {
    return position - eighth(eighthOf(position)) < seq / 32;
  }

  private static Tensor integers(IntBinaryOperator element, int rows, int columns) {
    int[] values = new int[rows * columns];
    Arrays.setAll(values, i -> element.applyAsInt(i / columns, i % columns));
    return Tensor.wrap(MemorySegment.ofArray(values), DType.I32, rows, columns);
  }

  /** Returns {@code [1, slices, seq, seq]}, with the whole mask and the bias. */
  private Tensor dense(TensorArena arena, DType dtype, int slices) {
    Tensor tensor = arena.allocate(dtype, 1, slices, seq, seq);
    ScoreTerms terms = terms(0);
    float[] line = new float[seq];
    for (int head = 0; head < slices; head++) {
      for (int query = 0; query < seq; query++) {
        for (int key = 0; key < seq; key++) {
          float term = (float) terms.of(head, query, key);
          line[key] = dtype != DType.BOOL ? term : term == 0 ? 1 : 0;
        }
        tensor.select(0, 0).select(0, head).select(0, query).copyFrom(Tensor.wrap(line, seq));
      }
    }
    return tensor;
  }
}
