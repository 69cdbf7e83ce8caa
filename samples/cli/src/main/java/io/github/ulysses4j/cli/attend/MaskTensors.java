package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.KeyRanges;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.Refusal;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Reads a file's padding masks, key ranges, dense mask and bias. The library promises to ignore NaN
 * only in what a key mask or key ranges hide, so the padding in a dense mask is added to those.
 */
final class MaskTensors {
  private final InputFile file;
  private final AttentionShape shape;
  private final long queries;
  private final long keys;
  private final DenseTensors dense;
  private final FilePadding padding;

  /** {@code notices} receives what the user should know about how a mask was read. */
  MaskTensors(InputFile file, AttentionShape shape, long queries, long keys, List<String> notices) {
    this.file = file;
    this.shape = shape;
    this.queries = queries;
    this.keys = keys;
    dense = new DenseTensors(file, shape, queries, keys, notices);
    padding = new FilePadding(file, shape.batch(), keys, notices);
  }

  /** Returns the options with each such mask that the file has, and with its bias. */
  AttentionOptions addTo(AttentionOptions given, boolean backward) {
    InputRole denseRole = denseRole();
    if (denseRole != InputRole.ATTENTION_MASK) {
      file.find(InputRole.ATTENTION_MASK).ifPresent(padding::addAttentionMask);
    }
    file.find(InputRole.KEY_PADDING_MASK).ifPresent(padding::addKeyPaddingMask);
    AttentionOptions options =
        file.find(InputRole.KEY_RANGES).map(ranges -> withRanges(given, ranges)).orElse(given);
    Tensor mask = file.find(denseRole).orElse(null);
    if (mask != null) {
      options = withDenseMask(options, dense.mask(denseRole, mask));
    }
    Tensor bias = file.find(InputRole.BIAS).map(dense::bias).orElse(null);
    if (bias != null) {
      options = backward ? options.withTrainableBias(bias) : options.withBias(bias);
    }
    return padding.addTo(options);
  }

  /** Inside a model, {@code transformers} passes its dense mask as attention_mask too. */
  private InputRole denseRole() {
    return file.find(InputRole.ATTN_MASK).isEmpty()
            && file.find(InputRole.ATTENTION_MASK).filter(mask -> mask.axes() == 4).isPresent()
        ? InputRole.ATTENTION_MASK
        : InputRole.ATTN_MASK;
  }

  private AttentionOptions withRanges(AttentionOptions options, Tensor table) {
    return Refusal.blaming(
        InputRole.KEY_RANGES.toString(),
        () -> {
          KeyRanges ranges = KeyRanges.of(table);
          // Counting the pairs checks the ranges against the problem.
          var _ =
              shape.visiblePairs(
                  TokenLayout.contiguous(queries, 1).withKeyLength(keys),
                  AttentionOptions.full().withKeyRanges(ranges));
          return options.withKeyRanges(ranges);
        });
  }

  private AttentionOptions withDenseMask(AttentionOptions options, Tensor mask) {
    DenseTensors.RealTokens real = dense.realTokens(mask);
    if (hasPadding(real.keys())) {
      padding.hide(real.keys(), value -> value == 0);
    }
    AttentionOptions masked = options.withMask(mask);
    if (!hasPadding(real.queries())) {
      return masked;
    }
    Tensor ranges = rangesOfEachQuery(file.find(InputRole.KEY_RANGES).orElse(null));
    TensorScan.find(
        real.queries().expand(shape.batch(), queries),
        value -> value == 0,
        index -> ranges.select(0, index / queries).select(0, index % queries).fill(0));
    return withRanges(masked, ranges);
  }

  /** Returns a copy of the file's key ranges for every batch row, or else ranges of all keys. */
  private Tensor rangesOfEachQuery(@Nullable Tensor stored) {
    if (stored != null) {
      return file.convert(stored.expand(shape.batch(), queries, stored.size(2), 2), DType.I64);
    }
    Tensor ranges = file.allocate(DType.I64, shape.batch(), queries, 1, 2).fill(0);
    ranges.select(3, 1).fill((double) keys);
    return ranges;
  }

  private static boolean hasPadding(Tensor realTokens) {
    return TensorScan.count(realTokens, value -> value == 0) > 0;
  }
}
