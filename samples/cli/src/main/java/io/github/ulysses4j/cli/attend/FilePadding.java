package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.Refusal;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;
import java.util.function.DoublePredicate;
import org.jspecify.annotations.Nullable;

/** Combines a file's padding masks, whatever their convention, into the library's one key mask. */
final class FilePadding {
  /** An additive mask hides with −∞, the lowest float, −1e9 or −10,000, which in bf16 is this. */
  private static final double HIDING = -9984;

  private final InputFile file;
  private final long batch;
  private final long keys;
  private final List<String> notices;

  /** {@code [batch, keys]}, false for padding. Null until a mask is added. */
  private @Nullable Tensor real;

  FilePadding(InputFile file, long batch, long keys, List<String> notices) {
    this.file = file;
    this.batch = batch;
    this.keys = keys;
    this.notices = notices;
  }

  /** Adds a mask of {@code transformers}: 0 for padding, or else already in additive form. */
  void addAttentionMask(Tensor mask) {
    InputRole role = InputRole.ATTENTION_MASK;
    checkShape(role, mask);
    if (!mask.dtype().isFloatingPoint()) {
      TensorScan.requireAll(
          role, mask, value -> value >= 0, "it must be 1 for a real key and 0 for padding.");
      if (TensorScan.count(mask, value -> value > 1) > 0) {
        notices.add(
            "attention_mask holds numbers above 1, which count as 1."
                + " If they number packed documents, give cu_seqlens.");
      }
    } else if (TensorScan.count(mask, value -> value < 0) > 0) {
      addAdditive(role, mask);
      return;
    } else {
      TensorScan.requireAll(
          role,
          mask,
          value -> value == 0 || value == 1,
          "it must be 1 for a real key and 0 for padding. Give numbers to add as attn_mask.");
      Refusal.require(
          TensorScan.count(mask, value -> value == 1) > 0,
          "attention_mask is %s and all 0, which hides every key if 0 is padding, and none if it is"
              + " added to the scores. Save it as bool, or leave it out.",
          mask);
    }
    hide(mask, value -> value == 0);
  }

  /** Adds a mask of PyTorch's {@code MultiheadAttention}: true for padding, or else additive. */
  void addKeyPaddingMask(Tensor mask) {
    checkShape(InputRole.KEY_PADDING_MASK, mask);
    if (mask.dtype().isFloatingPoint()) {
      addAdditive(InputRole.KEY_PADDING_MASK, mask);
    } else {
      hide(mask, value -> value != 0);
    }
  }

  /** Hides keys by a mask that broadcasts to {@code [batch, keys]}. */
  void hide(Tensor mask, DoublePredicate isPadding) {
    if (real == null) {
      real = file.allocate(DType.BOOL, batch, keys).fill(1);
    }
    MemorySegment flags = real.segment();
    Tensor rows = (mask.axes() == 1 ? mask.unsqueeze(0) : mask).expand(batch, keys);
    TensorScan.find(rows, isPadding, index -> flags.set(ValueLayout.JAVA_BYTE, index, (byte) 0));
  }

  AttentionOptions addTo(AttentionOptions options) {
    Tensor mask = real;
    return mask == null ? options : Refusal.blamingInput(() -> options.withKeyMask(mask));
  }

  private void addAdditive(InputRole role, Tensor mask) {
    TensorScan.requireAll(
        role,
        mask,
        value -> value == 0 || value <= HIDING,
        "as floats that are added to the scores it must be 0 for a real key and -inf for padding."
            + " Save flags as bool, and give other numbers to add as attn_mask.");
    hide(mask, value -> value != 0);
  }

  private void checkShape(InputRole role, Tensor mask) {
    Refusal.require(
        mask.axes() == 1 || mask.axes() == 2,
        "%s is %s, but it must be [batch, keys], here [%d, %d]. Give a mask for each query as"
            + " attn_mask, [batch, heads, queries, keys].",
        role,
        mask,
        batch,
        keys);
    String wrong = "Axis %d of %s %s has size %d, but k has %d %s. Give [batch or 1, keys].";
    int last = mask.axes() - 1;
    Refusal.require(
        mask.size(last) == keys, wrong, last, role, mask, mask.size(last), keys, "tokens");
    Refusal.require(
        last == 0 || mask.size(0) == 1 || mask.size(0) == batch,
        wrong,
        0,
        role,
        mask,
        mask.size(0),
        batch,
        batch == 1 ? "batch row" : "batch rows");
  }
}
