package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.Refusal;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Reads the tensors of a file that set attention options: varlen document boundaries (cu_seqlens),
 * ALiBi slopes, attention sinks and a block mask.
 */
record OptionTensors(InputFile file, AttentionShape shape, long queries, long keys) {
  /** Returns {@code flags} with each such option that the file sets. */
  AttentionOptions addTo(AttentionOptions flags, @Nullable Integer blockSize) {
    return withBlockMask(withSinks(withSlopes(withDocuments(flags))), blockSize);
  }

  /** The boundaries of one side serve both, if the file has none for the other. */
  private AttentionOptions withDocuments(AttentionOptions options) {
    long[] ofQueries = boundaries(InputRole.CU_SEQLENS).orElse(null);
    long[] ofKeys = boundaries(InputRole.CU_SEQLENS_K).orElse(null);
    if (ofQueries != null && ofKeys != null) {
      return withDocuments(options, "cu_seqlens_q", ofQueries, "cu_seqlens_k", ofKeys);
    }
    long[] ofBoth = ofQueries != null ? ofQueries : ofKeys;
    if (ofBoth == null) {
      return options;
    }
    Refusal.require(
        queries == keys,
        "q has %d tokens and k has %d, but one cu_seqlens needs as many of each."
            + " Give cu_seqlens_q and cu_seqlens_k.",
        queries,
        keys);
    return withDocuments(options, "cu_seqlens", ofBoth, "cu_seqlens", ofBoth);
  }

  private AttentionOptions withDocuments(
      AttentionOptions options, String queryName, long[] ofQueries, String keyName, long[] ofKeys) {
    Refusal.require(
        shape.batch() == 1,
        "The batch is %d, but cu_seqlens needs a batch of 1. Pack all documents into one row.",
        shape.batch());
    checkBoundaries(queryName, ofQueries, InputRole.Q, queries);
    checkBoundaries(keyName, ofKeys, InputRole.K, keys);
    return Refusal.blaming(
        queryName + " and " + keyName, () -> options.withDocuments(ofQueries, ofKeys));
  }

  private static void checkBoundaries(String name, long[] bounds, InputRole side, long tokens) {
    var _ = Refusal.blaming(name, () -> AttentionOptions.full().withDocuments(bounds));
    Refusal.require(
        bounds[bounds.length - 1] == tokens,
        "%s ends at %d, but %s has %d tokens. End it there; padding is one more document.",
        name,
        bounds[bounds.length - 1],
        side,
        tokens);
  }

  private Optional<long[]> boundaries(InputRole role) {
    return file.find(role)
        .map(
            stored -> {
              Refusal.require(
                  stored.axes() == 1
                      && (stored.dtype() == DType.I32 || stored.dtype() == DType.I64),
                  "%s is %s, but it must be int32 or int64 with one axis, such as [0, 3, 8].",
                  role,
                  stored);
              return file.convert(stored, DType.I64).segment().toArray(ValueLayout.JAVA_LONG);
            });
  }

  private AttentionOptions withSlopes(AttentionOptions options) {
    return perHead(InputRole.ALIBI_SLOPES)
        .map(slopes -> Refusal.blaming("alibi_slopes", () -> options.withAlibi(slopes)))
        .orElse(options);
  }

  private AttentionOptions withSinks(AttentionOptions options) {
    return perHead(InputRole.SINKS)
        .map(sinks -> options.withSinks(Tensor.wrap(sinks, sinks.length)))
        .orElse(options);
  }

  /** Reads one value for each query head. Axes of size 1, kept for broadcasting, are ignored. */
  private Optional<float[]> perHead(InputRole role) {
    return file.find(role)
        .map(
            stored -> {
              Refusal.require(
                  stored.dtype().isFloatingPoint()
                      && stored.elementCount() == shape.heads()
                      && Arrays.stream(stored.shape()).filter(size -> size != 1).count() <= 1,
                  "%s is %s, but it must be floating-point [%d]. Give one for each query head.",
                  role,
                  stored,
                  shape.heads());
              return stored.toFloatArray();
            });
  }

  private AttentionOptions withBlockMask(AttentionOptions options, @Nullable Integer blockSize) {
    Tensor stored = file.find(InputRole.BLOCK_MASK).orElse(null);
    if (stored == null) {
      Refusal.require(
          blockSize == null,
          "--block-size is given, but the file has no block_mask. Add one, or leave the option out.");
      return options;
    }
    if (blockSize == null) {
      throw new Refusal(
          "The file has a block_mask, but no block size. Give its side in tokens with --block-size.");
    }
    Refusal.require(
        !stored.dtype().isFloatingPoint(),
        "block_mask is %s, but it must be bool or integers, nonzero where visible. Convert it.",
        stored);
    Tensor mask = stored.axes() == 2 ? stored.unsqueeze(0) : stored;
    if (mask.axes() == 4 && mask.size(0) == 1) {
      mask = mask.select(0, 0); // a batch axis, kept for broadcasting
    }
    long rows = Math.ceilDiv(queries, blockSize);
    long columns = Math.ceilDiv(keys, blockSize);
    Refusal.require(
        mask.axes() == 3
            && (mask.size(0) == 1 || mask.size(0) == shape.heads())
            && mask.size(1) == rows
            && mask.size(2) == columns,
        "block_mask is %s, but %d queries and %d keys in blocks of %d need [%d or 1, %d, %d]."
            + " Check its axes and --block-size.",
        stored,
        queries,
        keys,
        blockSize,
        shape.heads(),
        rows,
        columns);
    return options.withBlockMask(
        mask.dtype().byteSize() == 1 ? mask : file.convert(mask, DType.BOOL), blockSize);
  }
}
