package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * The options that are arrays (document boundaries, ALiBi slopes, sinks and the block mask), cut
 * down to one call and copied to device memory. Their allocations are sized for the whole problem
 * and rounded up generously, so that every call, and nearly every batch, reuses the same blocks of
 * the memory pool.
 */
final class OptionArrays {
  /** The most 4-byte words that a device uploads without making the host wait. */
  private static final int UPLOAD_WORDS = 16 << 10;

  /** {@code count + 1} pairs of boundaries for each batch row, {@code stride} pairs apart. */
  record Documents(@Nullable Tensor boundaries, int count, int stride) {
    static final Documents NONE = new Documents(null, 0, 0);
  }

  final @Nullable Tensor slopes;
  final @Nullable Tensor sinks;

  /**
   * The block mask, {@code [heads or 1, query blocks, key blocks]}, starting at the call's first
   * head, query and key.
   */
  final @Nullable Tensor blocks;

  private final AttentionCall call;
  private final List<long[]> rows;
  private final Tensor words;
  private final Map<Boolean, Documents> uploaded = new HashMap<>();
  private long used;

  OptionArrays(AttentionCall call, TensorArena scratch) {
    this.call = call;
    AttentionOptions options = call.options();
    int heads = (int) call.q().size(2);
    rows = documentRows(options, call.firstBatchRow(), call.q().size(0));
    words = scratch.allocate(F32, wordBytes(options, rows, heads) / Float.BYTES);
    int[] slopeBits = new int[options.hasAlibi() ? heads : 0];
    Arrays.setAll(
        slopeBits, h -> Float.floatToRawIntBits(options.alibiSlope(call.firstHead() + h)));
    slopes = options.hasAlibi() ? upload(slopeBits) : null;
    sinks =
        options
            .sinks()
            .map(all -> take(heads).copyFrom(all.slice(0, call.firstHead(), heads)))
            .orElse(null);
    blocks = options.blockMask().map(mask -> partOf(mask, scratch)).orElse(null);
  }

  /** Returns the size of each allocation that any call on a part of this problem makes. */
  static long[] blockBytes(CudaDevice device, AttentionOptions options, long batch, int heads) {
    long maskBytes =
        options
            .blockMask()
            .filter(mask -> mask.device() != device)
            .map(Tensor::byteSize)
            .orElse(0L);
    return LongStream.of(wordBytes(options, documentRows(options, 0, batch), heads), maskBytes)
        .filter(bytes -> bytes > 0)
        .toArray();
  }

  static long roundedBytes(long words) {
    return Float.BYTES * Math.max(UPLOAD_WORDS, Long.highestOneBit(2 * words - 1));
  }

  private static long wordBytes(AttentionOptions options, List<long[]> rows, int heads) {
    long boundaries = (long) rows.size() * rows.stream().mapToInt(r -> r.length).max().orElse(0);
    boolean any = boundaries > 0 || options.hasAlibi() || options.sinks().isPresent();
    return any ? roundedBytes(4 * boundaries + 2L * (heads + 1)) : 0;
  }

  /** Returns each batch row's boundaries, or just one list if all are alike. */
  private static List<long[]> documentRows(AttentionOptions options, long first, long batch) {
    var rows = new ArrayList<long[]>();
    for (long row = 0; row < batch; row++) {
      long[] boundaries = options.documents(first + row).orElse(null);
      if (boundaries == null) {
        break;
      }
      rows.add(
          row > 0 && Arrays.equals(boundaries, rows.getFirst()) ? rows.getFirst() : boundaries);
    }
    return rows.stream().distinct().count() == 1 ? List.of(rows.getFirst()) : rows;
  }

  /** Returns the most tokens that a document of the call's batch rows has. */
  static long longestDocument(AttentionCall call) {
    return documentRows(call.options(), call.firstBatchRow(), call.q().size(0)).stream()
        .flatMapToLong(row -> IntStream.range(1, row.length).mapToLong(i -> row[i] - row[i - 1]))
        .max()
        .orElse(call.queryLength());
  }

  /** Returns the most documents that a batch row of the call has, or 0 without documents. */
  static int mostDocuments(AttentionCall call) {
    return documentRows(call.options(), call.firstBatchRow(), call.q().size(0)).stream()
        .mapToInt(row -> row.length - 1)
        .max()
        .orElse(0);
  }

  static boolean rowsShareDocuments(AttentionCall call) {
    return documentRows(call.options(), call.firstBatchRow(), call.q().size(0)).size() <= 1;
  }

  /** Returns the documents that overlap the call's keys if {@code byKeys}, or else its queries. */
  Documents documents(boolean byKeys) {
    return uploaded.computeIfAbsent(byKeys, this::uploadDocuments);
  }

  private Documents uploadDocuments(boolean byKeys) {
    var queries = new Span(call.firstQuery(), call.q().size(1));
    var keys = new Span(call.firstKey(), call.k().size(1));
    Span own = byKeys ? keys : queries;
    Span other = byKeys ? queries : keys;
    if (rows.isEmpty() || own.length() == 0) {
      return Documents.NONE;
    }
    List<long[]> overlapping = rows.stream().map(own::boundariesAround).toList();
    int width = overlapping.stream().mapToInt(row -> row.length).max().orElseThrow();
    int[] pairs = new int[Math.multiplyExact(2 * width, overlapping.size())];
    for (int at = 0; at < pairs.length / 2; at++) {
      long[] row = overlapping.get(at / width);
      long boundary =
          row[Math.min(at % width, row.length - 1)]; // short rows end in empty documents
      pairs[2 * at] = own.local(boundary);
      pairs[2 * at + 1] = other.local(boundary);
    }
    return new Documents(upload(pairs), width - 1, overlapping.size() == 1 ? 0 : width);
  }

  private @Nullable Tensor partOf(Tensor mask, TensorArena scratch) {
    if (call.q().elementCount() == 0 || call.k().elementCount() == 0) {
      return null;
    }
    Tensor part = mask.size(0) == 1 ? mask : mask.slice(0, call.firstHead(), call.q().size(2));
    part = blocksOf(part, 1, call.firstQuery(), call.q().size(1));
    part = blocksOf(part, 2, call.firstKey(), call.k().size(1));
    if (mask.device() == scratch.device()) {
      return part;
    }
    Tensor block = scratch.allocate(mask.dtype(), mask.elementCount());
    return block.slice(0, 0, part.elementCount()).reshape(part.shape()).copyFrom(part);
  }

  private Tensor blocksOf(Tensor mask, int axis, long first, long count) {
    int size = call.options().blockSize();
    return mask.slice(axis, first / size, Math.ceilDiv(first + count, size) - first / size);
  }

  /** Uploads integers as f32, which is safe because a copy within one type keeps every bit. */
  private Tensor upload(int[] bits) {
    Tensor table = take(bits.length);
    copyWithoutWaiting(table, Tensor.wrap(MemorySegment.ofArray(bits), F32, bits.length));
    return table;
  }

  /** Copies a host vector to the start of a device vector, in pieces that need no wait. */
  static void copyWithoutWaiting(Tensor target, Tensor host) {
    int piece = UPLOAD_WORDS * Float.BYTES / host.dtype().byteSize();
    for (long start = 0; start < host.size(0); start += piece) {
      long count = Math.min(piece, host.size(0) - start);
      target.slice(0, start, count).copyFrom(host.slice(0, start, count));
    }
  }

  private Tensor take(int count) {
    Tensor table = words.slice(0, used, count);
    used += count + count % 2; // pairs are aligned to 8 bytes
    return table;
  }

  /** The positions of a call's queries or keys. */
  private record Span(long first, long length) {
    int local(long position) {
      return (int) Math.clamp(position - first, 0, length);
    }

    /** Returns the boundaries of the documents that overlap these positions. */
    long[] boundariesAround(long[] all) {
      int from = Arrays.binarySearch(all, first);
      int to = Arrays.binarySearch(all, first + length);
      return Arrays.copyOfRange(all, from >= 0 ? from : -from - 2, (to >= 0 ? to : -to - 1) + 1);
    }
  }
}
