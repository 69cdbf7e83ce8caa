package io.github.ulysses4j.gpucheck.workload;

import static io.github.ulysses4j.attention.AttentionOptions.causal;
import static io.github.ulysses4j.attention.AttentionOptions.full;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.KeyRanges;
import io.github.ulysses4j.attention.Padding;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.IntFunction;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;

/**
 * A problem's mask.
 *
 * @param numbers one list, or one for each batch row. {@link MaskKind} says what they mean
 */
public record ProblemMask(MaskKind kind, List<List<Integer>> numbers) {
  /** Lengths and positions are given as shares: in 1,024ths of a row. */
  private static final int WHOLE = 1024;

  /** The lengths of documents. They repeat until the row is full. */
  private static final List<Integer> DOCUMENT_SHARES = List.of(19, 101, 7, 129);

  /** The lengths of padded rows. They repeat until the batch is full. */
  private static final List<Integer> ROW_SHARES = List.of(717, WHOLE, 301, 459);

  /** Returns a mask in proportion to the keys. Its edges mostly fall inside tiles. */
  static ProblemMask of(MaskKind kind, int batch, int keys) {
    IntUnaryOperator length = row -> scaled(keys, ROW_SHARES.get(row % ROW_SHARES.size()));
    int width = Integer.highestOneBit((int) Math.sqrt(2.0 * keys));
    List<List<Integer>> numbers =
        switch (kind) {
          case FULL, CAUSAL, T5_BIAS, TRAINABLE_T5_BIAS -> List.of();
          case DOCUMENTS -> List.of(documents(keys));
          case WINDOW -> List.of(List.of(keys / 4 - 1));
          case RIGHT_PADDED -> List.of(byRow(batch, length::applyAsInt));
          case LEFT_PADDED -> List.of(byRow(batch, row -> keys - length.applyAsInt(row)));
          case KEY_MASK ->
              byRow(
                  batch,
                  row -> positions(keys, 0, 37 + shift(row), 411, 443, 701 + shift(row), 907));
          case CROSS_DOCUMENTS ->
              List.of(
                  positions(keys, 0, 91, 309, 367, 611, 707, 931, WHOLE),
                  positions(keys, 0, 203, 297, 509, 633, 877, 967, WHOLE));
          case PREFIX_LM -> List.of(byRow(batch, row -> length.applyAsInt(row) / 2));
          case IMAGE_SPANS -> byRow(batch, row -> images(keys, 11 + shift(row)));
          case CHUNKS -> List.of(List.of(keys / 4));
          case SHARED_PREFIX ->
              byRow(batch, row -> positions(keys, 0, 301 + shift(row), 499, 613, 771, 881, WHOLE));
          case FIRST_AND_WINDOW -> List.of(List.of(4, keys / 8 - 1));
          case LISTED_WINDOW -> List.of(List.of(keys / 8 - 1));
          case DENSE -> List.of(List.of(width, width / 8, width / 4));
        };
    return new ProblemMask(kind, numbers);
  }

  /** Returns the share by which a row's edges differ from the first row's. */
  private static int shift(int row) {
    return 23 * (row % 4);
  }

  private static <T> List<T> byRow(int batch, IntFunction<T> ofRow) {
    return IntStream.range(0, batch).mapToObj(ofRow).toList();
  }

  private static int scaled(int keys, int share) {
    return (int) ((long) keys * share / WHOLE);
  }

  private static List<Integer> positions(int keys, int... shares) {
    return Arrays.stream(shares).mapToObj(share -> scaled(keys, share)).toList();
  }

  /** Returns the boundaries of about 16 documents. */
  private static List<Integer> documents(int keys) {
    var boundaries = new ArrayList<>(List.of(0));
    while (boundaries.getLast() < keys) {
      int share = DOCUMENT_SHARES.get((boundaries.size() - 1) % DOCUMENT_SHARES.size());
      boundaries.add(Math.min(keys, boundaries.getLast() + scaled(keys, share) + 3));
    }
    return boundaries;
  }

  /** Returns eight images. In a row of 8K tokens each has 256, as in Gemma 3. */
  private static List<Integer> images(int keys, int firstShare) {
    IntStream starts = IntStream.range(0, 8).map(image -> firstShare + 121 * image);
    return positions(keys, starts.flatMap(start -> IntStream.of(start, start + 32)).toArray());
  }

  /** Returns the options, with any tensor in host memory. They leave out the bias. */
  AttentionOptions options(int keys) {
    long[][] rows =
        numbers.stream()
            .map(row -> row.stream().mapToLong(each -> each).toArray())
            .toArray(long[][]::new);
    return switch (kind) {
      case FULL, T5_BIAS, TRAINABLE_T5_BIAS -> full();
      case CAUSAL -> causal();
      case DOCUMENTS -> causal().withDocuments(rows[0]);
      case WINDOW -> causal().withWindow(rows[0][0], 0);
      case RIGHT_PADDED -> full().withPadding(Padding.right(rows[0]));
      case LEFT_PADDED -> causal().withPadding(Padding.leading(rows[0]));
      case KEY_MASK -> full().withKeyMask(keyMask(keys));
      case CROSS_DOCUMENTS -> full().withDocuments(rows[0], rows[1]);
      case PREFIX_LM -> full().withKeyRanges(KeyRanges.prefixLm(rows[0]));
      case IMAGE_SPANS -> full().withKeyRanges(KeyRanges.causalWithSpans(rows));
      case CHUNKS -> causal().withKeyRanges(KeyRanges.chunks(rows[0][0]));
      case SHARED_PREFIX -> causal().withKeyRanges(KeyRanges.sharedPrefix(rows));
      case FIRST_AND_WINDOW ->
          causal().withKeyRanges(KeyRanges.firstTokensAndWindow(rows[0][0], rows[0][1]));
      case LISTED_WINDOW -> full().withKeyRanges(KeyRanges.of(windowRanges(keys)));
      case DENSE -> full().withMask(neighbours(keys));
    };
  }

  private Tensor keyMask(int keys) {
    byte[] shown = new byte[numbers.size() * keys];
    Arrays.fill(shown, (byte) 1);
    for (int row = 0; row < numbers.size(); row++) {
      List<Integer> edges = numbers.get(row);
      for (int i = 0; i < edges.size(); i += 2) {
        Arrays.fill(shown, row * keys + edges.get(i), row * keys + edges.get(i + 1), (byte) 0);
      }
    }
    return Tensor.wrap(MemorySegment.ofArray(shown), DType.BOOL, numbers.size(), keys);
  }

  private Tensor windowRanges(int tokens) {
    int earlier = numbers.getFirst().getFirst();
    int[] ranges =
        IntStream.range(0, tokens)
            .flatMap(query -> IntStream.of(Math.max(0, query - earlier), query + 1))
            .toArray();
    return Tensor.wrap(MemorySegment.ofArray(ranges), DType.I32, 1, tokens, 1, 2);
  }

  private Tensor neighbours(int tokens) {
    int width = numbers.getFirst().get(0);
    int rows = numbers.getFirst().get(1);
    int columns = numbers.getFirst().get(2);
    byte[] shown = new byte[Math.multiplyExact(tokens, tokens)];
    for (int query = 0; query < tokens; query++) {
      int left = Math.max(0, query % width - columns);
      int right = Math.min(width, query % width + columns + 1);
      for (int row = Math.max(0, query / width - rows); row <= query / width + rows; row++) {
        int first = Math.min(tokens, row * width + left);
        int end = Math.min(tokens, row * width + right);
        Arrays.fill(shown, query * tokens + first, query * tokens + end, (byte) 1);
      }
    }
    return Tensor.wrap(MemorySegment.ofArray(shown), DType.BOOL, tokens, tokens);
  }
}
