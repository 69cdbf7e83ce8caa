package io.github.ulysses4j.attention.cuda;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.mask.MaskTables;
import io.github.ulysses4j.attention.mask.MaskTables.Table;
import io.github.ulysses4j.attention.mask.SequenceMask;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * The options that are arrays (segments, key ranges, holes, ALiBi slopes, sinks and the block
 * mask), cut down to one call and copied to device memory. Their allocations are sized for the
 * whole problem and rounded up generously, so that every call, and nearly every batch, reuses the
 * same blocks of the memory pool.
 */
final class OptionArrays {
  /** The most 4-byte words that a device uploads without making the host wait. */
  private static final int UPLOAD_WORDS = 16 << 10;

  /** A table holds structs of up to 16 bytes, so it starts at a multiple of this many words. */
  private static final int ALIGNMENT = 4;

  /** The most tables: slopes, sinks, and two each of segments, key ranges and holes. */
  private static final int TABLES = 8;

  /** {@code count + 1} segments for each batch row, {@code stride} segments apart. */
  record Segments(@Nullable Tensor table, int count, int stride) {
    static final Segments NONE = new Segments(null, 0, 0);
  }

  /** The {@code RangePieces} of mask_params.cuh. */
  record Ranges(@Nullable Tensor edges, @Nullable Tensor starts, int count, int stride) {
    static final Ranges NONE = new Ranges(null, null, 0, 0);
  }

  final @Nullable Tensor slopes;
  final @Nullable Tensor sinks;

  /**
   * The block mask, {@code [heads or 1, query blocks, key blocks]}, starting at the call's first
   * head, query and key.
   */
  final @Nullable Tensor blocks;

  final Ranges ranges;

  /** A bit for each key, {@code [batch or 1, 1, 1, words]}, or null if no key is a hole. */
  final @Nullable Tensor realKeys;

  private final AttentionCall call;
  private final MaskTables tables;
  private final Tensor words;
  private final Map<Boolean, Segments> uploaded = new HashMap<>();
  private long used;

  OptionArrays(AttentionCall call, TensorArena scratch) {
    this.call = call;
    AttentionOptions options = call.options();
    int heads = (int) call.q().size(2);
    tables = new MaskTables(call);
    long bytes = wordBytes(options, call.queryLength(), call.keyLength(), heads);
    words = scratch.allocate(F32, bytes / Float.BYTES);
    boolean hasPairs = AttentionParams.hasPairs(call);
    ranges = hasPairs ? upload(tables.ranges()) : Ranges.NONE;
    realKeys = hasPairs ? uploadBits(tables.realTokens(true)) : null;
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
  static long[] blockBytes(
      CudaDevice device, AttentionOptions options, TokenLayout layout, int heads) {
    long maskBytes =
        options
            .blockMask()
            .filter(mask -> mask.device() != device)
            .map(Tensor::byteSize)
            .orElse(0L);
    return LongStream.of(
            wordBytes(options, layout.length(), layout.keys().length(), heads), maskBytes)
        .filter(bytes -> bytes > 0)
        .toArray();
  }

  static long roundedBytes(long words) {
    return Float.BYTES * Math.max(UPLOAD_WORDS, Long.highestOneBit(2 * words - 1));
  }

  private static long wordBytes(AttentionOptions options, long queries, long keys, int heads) {
    long ofMask = MaskTables.mostWords(SequenceMask.of(options, queries, keys), queries, keys);
    boolean any = ofMask > 0 || options.hasAlibi() || options.sinks().isPresent();
    return any ? wordBytes(ofMask, heads) : 0;
  }

  private static long wordBytes(long ofMask, int heads) {
    return roundedBytes(ofMask + 2L * heads + TABLES * ALIGNMENT);
  }

  /**
   * Returns the most that a KV cache's call allocates. A row has three segments: its padded
   * queries, its padded keys and its real tokens.
   */
  static long bytesWithLeadingPadding(long batch, int heads) {
    return wordBytes(batch * MaskTables.wordsOfSegments(3), heads);
  }

  /** Returns the segments that hold the call's keys if {@code byKeys}, or else its queries. */
  Segments segments(boolean byKeys) {
    return uploaded.computeIfAbsent(
        byKeys,
        _ -> {
          Table table = tables.segments(byKeys);
          return table == null
              ? Segments.NONE
              : new Segments(upload(table.words()), table.width() - 1, table.stride());
        });
  }

  /** As {@link #realKeys}, for the queries. Call it at most once. */
  @Nullable Tensor uploadRealQueries() {
    return AttentionParams.hasPairs(call) ? uploadBits(tables.realTokens(false)) : null;
  }

  private @Nullable Tensor uploadBits(@Nullable Table bits) {
    return bits == null
        ? null
        : upload(bits.words()).reshape(bits.words().length / bits.width(), 1, 1, bits.width());
  }

  private Ranges upload(MaskTables.@Nullable Ranges pieces) {
    if (pieces == null) {
      return Ranges.NONE;
    }
    Table starts = pieces.starts();
    return new Ranges(
        upload(pieces.edges().words()), upload(starts.words()), starts.width(), starts.stride());
  }

  private @Nullable Tensor partOf(Tensor mask, TensorArena scratch) {
    if (!AttentionParams.hasPairs(call)) {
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
    used += (long) Math.ceilDiv(count, ALIGNMENT) * ALIGNMENT;
    return table;
  }
}
