package io.github.ulysses4j.attention;

import static io.github.ulysses4j.attention.AttentionOptions.UNBOUNDED;

import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.attention.mask.BatchRows;
import io.github.ulysses4j.attention.mask.DenseTerm;
import io.github.ulysses4j.attention.mask.MaskSpec;
import io.github.ulysses4j.attention.mask.SequenceMask;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * The fields of {@link AttentionOptions}, with what must list all of them: copying, checking,
 * comparing and describing. They never change once options hold them.
 */
final class OptionValues {
  boolean causal;
  boolean deterministic;
  @Nullable Float scale;
  long windowLeft = UNBOUNDED;
  long windowRight = UNBOUNDED;
  float softcap;
  @Nullable Tensor blockMask;
  int blockSize;
  @Nullable Tensor mask;
  @Nullable Tensor bias;
  boolean trainsBias;
  float @Nullable [] slopes;
  @Nullable Tensor sinks;
  float dropout;
  long seed;
  private MaskSpec spec = MaskSpec.NONE;

  /** The last mask that was made. Copies with the same spec and window share it. */
  private AtomicReference<@Nullable SequenceMask> lastMask = new AtomicReference<>();

  OptionValues() {}

  OptionValues(OptionValues other) {
    causal = other.causal;
    deterministic = other.deterministic;
    scale = other.scale;
    windowLeft = other.windowLeft;
    windowRight = other.windowRight;
    softcap = other.softcap;
    blockMask = other.blockMask;
    blockSize = other.blockSize;
    mask = other.mask;
    bias = other.bias;
    trainsBias = other.trainsBias;
    slopes = other.slopes;
    sinks = other.sinks;
    dropout = other.dropout;
    seed = other.seed;
    spec = other.spec;
    lastMask = other.lastMask;
  }

  MaskSpec spec() {
    return spec;
  }

  OptionValues with(MaskSpec other) {
    var next = new OptionValues(this);
    next.spec = other;
    next.lastMask = new AtomicReference<>();
    return next;
  }

  OptionValues withWindow(long left, long right) {
    OptionValues next = with(spec);
    next.windowLeft = left;
    next.windowRight = right;
    return next;
  }

  SequenceMask sequenceMask(Band band, long queries, long keys) {
    SequenceMask last = lastMask.get();
    if (last == null || !last.isFor(band, queries, keys)) {
      last = new SequenceMask(spec, band, queries, keys);
      lastMask.set(last);
    }
    return last;
  }

  /** Returns the tensors that there are, by name. */
  Map<String, Tensor> tensors() {
    var named = new LinkedHashMap<String, Tensor>();
    named.compute("block mask", (_, _) -> blockMask);
    named.compute("mask", (_, _) -> mask);
    named.compute("bias", (_, _) -> bias);
    named.compute("sinks", (_, _) -> sinks);
    return named;
  }

  OptionValues withTensors(UnaryOperator<Tensor> view) {
    var next = new OptionValues(this);
    next.blockMask = blockMask == null ? null : view.apply(blockMask);
    next.mask = mask == null ? null : view.apply(mask);
    next.bias = bias == null ? null : view.apply(bias);
    next.sinks = sinks == null ? null : view.apply(sinks);
    return next;
  }

  /** Returns the tensors, or parts of them, whose elements the ranks compare. */
  List<Tensor> compared() {
    var compared = new ArrayList<Tensor>();
    for (Tensor tensor : tensors().values()) {
      compared.addAll(tensor.axes() == 4 ? new DenseTerm(tensor).sample() : List.of(tensor));
    }
    return compared;
  }

  boolean hasWindow() {
    return windowLeft != UNBOUNDED || windowRight != UNBOUNDED;
  }

  /** Returns whether nothing but the causal mask and the scale changes the result. */
  boolean isPlain() {
    return !hasWindow()
        && softcap == 0
        && spec.isEmpty()
        && tensors().isEmpty()
        && slopes == null
        && dropout == 0;
  }

  /** Checks the options against the global sizes of a problem. */
  void checkFits(BatchRows batch, int heads, long queries, long keys) {
    spec.checkFits(batch, queries, keys);
    if (slopes != null) {
      Checks.require(
          slopes.length == heads,
          "There are %d ALiBi slopes for %d heads. Give one for each query head.",
          slopes.length,
          heads);
    }
    if (sinks != null) {
      Checks.input("sinks", sinks, "[heads]", heads);
    }
    if (blockMask != null) {
      Checks.input(
          "The block mask",
          blockMask,
          "[heads or 1, query blocks, key blocks] with blocks of " + blockSize,
          blockMask.size(0) == 1 ? 1 : heads,
          Math.ceilDiv(queries, blockSize),
          Math.ceilDiv(keys, blockSize));
    }
    if (mask != null) {
      new DenseTerm(mask).checkFits("the mask", batch, heads, queries, keys);
    }
    if (bias != null) {
      new DenseTerm(bias).checkFits("the bias", batch, heads, queries, keys);
    }
  }

  @Override
  public String toString() {
    var text = new StringJoiner(", ").add(causal ? "causal" : "not causal");
    if (scale != null) {
      text.add("scale " + scale);
    }
    if (hasWindow()) {
      text.add("window " + windowLeft + "," + windowRight);
    }
    if (softcap != 0) {
      text.add("softcap " + softcap);
    }
    spec.descriptions().forEach(text::add);
    if (blockMask != null) {
      text.add("blocks of " + blockSize + " " + blockMask);
    }
    if (mask != null) {
      text.add("mask " + mask);
    }
    if (bias != null) {
      text.add((trainsBias ? "trainable bias " : "bias ") + bias);
    }
    if (slopes != null) {
      text.add("ALiBi #" + Long.toHexString(hashOf(slopes)));
    }
    if (sinks != null) {
      text.add("sinks " + sinks);
    }
    if (dropout != 0) {
      text.add("dropout " + dropout + " with seed " + seed);
    }
    return text.toString();
  }

  /** Ranks compare this hash. {@code Arrays.hashCode} would miss a change of sign in two slopes. */
  private static long hashOf(float[] slopes) {
    long hash = 0;
    for (float slope : slopes) {
      hash = (hash + Float.floatToIntBits(slope) + 1) * 0x9e3779b97f4a7c15L;
    }
    return hash;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof OptionValues that && Arrays.deepEquals(all(), that.all());
  }

  @Override
  public int hashCode() {
    return Arrays.deepHashCode(all());
  }

  private @Nullable Object[] all() {
    return new @Nullable Object[] {
      causal,
      deterministic,
      scale,
      windowLeft,
      windowRight,
      softcap,
      spec,
      blockMask,
      blockSize,
      mask,
      bias,
      trainsBias,
      slopes,
      sinks,
      dropout,
      seed
    };
  }
}
