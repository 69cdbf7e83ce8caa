package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.internal.Band;
import io.github.ulysses4j.attention.internal.Checks;
import io.github.ulysses4j.attention.internal.Documents;
import io.github.ulysses4j.attention.internal.VisibleRange;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.internal.InternalCalls;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.Arrays;
import java.util.Optional;
import java.util.StringJoiner;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Which keys each query sees, and how their scores are formed. Positions, heads and batch rows are
 * global: every rank passes the same options, whatever part of the sequence it holds.
 *
 * <p>Query {@code i} sits at key position {@code pos = i + keyLength - queryLength}. Masks combine
 * by AND. The score of key {@code j} is {@code scale * q·k}, then capped, then biased.
 *
 * <p>Options are immutable, and any thread may use them. Arrays are copied; tensors are borrowed,
 * and must stay open and unchanged from a forward pass until its backward pass.
 */
public final class AttentionOptions {
  /** A window edge that hides nothing. */
  public static final long UNBOUNDED = -1;

  private static final AttentionOptions FULL = new AttentionOptions(new Values());

  // Reached through a final field, so it is published safely; never changed afterwards.
  private final Values values;

  private AttentionOptions(Values values) {
    this.values = values;
  }

  /** Returns options in which every query sees every key. */
  public static AttentionOptions full() {
    return FULL;
  }

  /** Returns options in which a query sees the keys {@code j <= pos}. */
  public static AttentionOptions causal() {
    var values = new Values();
    values.causal = true;
    return new AttentionOptions(values);
  }

  /** Multiplies {@code q·k} by this, in place of {@code 1 / sqrt(dim)}. */
  public AttentionOptions withScale(double scale) {
    Checks.require(
        Float.isFinite((float) scale),
        "The scale is %s, but it must be a finite f32. Leave it out for 1/sqrt(dim).",
        scale);
    var next = new Values(values);
    next.scale = (float) scale;
    return new AttentionOptions(next);
  }

  /**
   * Sets a sliding window: a query sees only {@code pos - left <= j <= pos + right}. Either may be
   * {@link #UNBOUNDED}.
   */
  public AttentionOptions withWindow(long left, long right) {
    Checks.require(
        left >= UNBOUNDED && right >= UNBOUNDED,
        "The window is %d,%d, but each side must be 0 or more. Give -1 for no bound.",
        left,
        right);
    var next = new Values(values);
    next.windowLeft = left;
    next.windowRight = right;
    return new AttentionOptions(next);
  }

  /** Replaces each score with {@code cap * tanh(score / cap)}. A cap of 0 switches this off. */
  public AttentionOptions withSoftcap(double cap) {
    Checks.require(
        cap == 0 || (cap >= 1e-15 && cap <= 1e15),
        "The softcap is %s, but it must lie between 1e-15 and 1e15. Give 0 for no cap.",
        cap);
    var next = new Values(values);
    next.softcap = (float) cap;
    return new AttentionOptions(next);
  }

  /**
   * Packs documents into each batch row (varlen attention), so that a query sees only its own
   * document. The boundaries rise from 0 to the sequence length, as {@code cu_seqlens} does; a
   * repeated one is an empty document.
   */
  public AttentionOptions withDocuments(long... boundaries) {
    return withDocuments(new Documents(new long[][] {boundaries}, true));
  }

  /** As {@link #withDocuments(long...)}, with separate boundaries for each batch row. */
  public AttentionOptions withDocumentsPerRow(long[][] boundaries) {
    return withDocuments(new Documents(boundaries, false));
  }

  private AttentionOptions withDocuments(Documents documents) {
    var next = new Values(values);
    next.documents = documents;
    return new AttentionOptions(next);
  }

  /**
   * Makes attention block-sparse: it computes only the blocks of {@code blockSize} queries and keys
   * that are true in the mask.
   *
   * @param mask bool or u8, {@code [heads or 1, ceil(queries / blockSize), ceil(keys / blockSize)]}
   */
  public AttentionOptions withBlockMask(Tensor mask, int blockSize) {
    Checks.require(
        blockSize >= 1, "The block size is %d, but it must be 1 or more tokens.", blockSize);
    Checks.require(
        mask.axes() == 3 && (mask.dtype() == DType.BOOL || mask.dtype() == DType.U8),
        "The block mask is %s, but it must be bool[heads or 1, query blocks, key blocks].",
        mask);
    var next = new Values(values);
    next.blockMask = mask;
    next.blockSize = blockSize;
    return new AttentionOptions(next);
  }

  /** Adds ALiBi's {@code -slope * |pos - j|} to each score, with one slope for each query head. */
  public AttentionOptions withAlibi(float... slopes) {
    float[] own = slopes.clone();
    for (int head = 0; head < own.length; head++) {
      Checks.require(
          Float.isFinite(own[head]),
          "The ALiBi slope of head %d is %s, but slopes must be finite. Give 0 for no bias.",
          head,
          own[head]);
    }
    var next = new Values(values);
    next.slopes = own;
    return new AttentionOptions(next);
  }

  /**
   * Adds an attention sink to each head: one more logit in each row's softmax, which has no value
   * and is neither scaled nor capped.
   *
   * @param sinks f32, {@code [heads]}
   */
  public AttentionOptions withSinks(Tensor sinks) {
    Checks.require(
        sinks.axes() == 1 && sinks.dtype() == DType.F32,
        "The sinks are %s, but they must be f32[heads]. Convert them with copyFrom.",
        sinks);
    var next = new Values(values);
    next.sinks = sinks;
    return new AttentionOptions(next);
  }

  /**
   * Returns these options with no sinks. If a row is merged from partial results, only one of them
   * may include the sinks.
   */
  public AttentionOptions withoutSinks() {
    var next = new Values(values);
    next.sinks = null;
    return new AttentionOptions(next);
  }

  /**
   * Drops each attention weight with this probability, and scales up the rest. What is dropped
   * depends only on the seed and the global batch row, head, query and key.
   */
  public AttentionOptions withDropout(double probability, long seed) {
    Checks.require(
        probability >= 0 && (float) probability < 1,
        "The dropout is %s, but it must be at least 0 and below 1. Give 0 for none.",
        probability);
    var next = new Values(values);
    next.dropout = (float) probability;
    next.seed = seed;
    return new AttentionOptions(next);
  }

  /**
   * Makes the gradients repeat bit for bit on a GPU, at the cost of seven matrix products in place
   * of five. Without it, a GPU sums bf16 and f16 gradients with atomics. The forward pass, f32 and
   * the CPU always repeat.
   */
  public AttentionOptions withDeterministicBackward() {
    var next = new Values(values);
    next.deterministic = true;
    return new AttentionOptions(next);
  }

  /** Returns whether the gradients must be summed in a fixed order. */
  public boolean hasDeterministicBackward() {
    return values.deterministic;
  }

  /** Returns whether queries see no later key. */
  public boolean isCausal() {
    return values.causal;
  }

  /** Returns the factor on {@code q·k} for heads of this dim. */
  public float scale(int dim) {
    return values.scale != null ? values.scale : (float) (1 / Math.sqrt(dim));
  }

  /** Returns how many earlier keys a query sees, or {@link #UNBOUNDED}. */
  public long windowLeft() {
    return values.windowLeft;
  }

  /** Returns how many later keys the window allows, or {@link #UNBOUNDED}. */
  public long windowRight() {
    return values.windowRight;
  }

  /** Returns the soft cap, or 0 for none. */
  public float softcap() {
    return values.softcap;
  }

  /**
   * Returns a copy of a batch row's document boundaries, without empty documents, if it has any.
   */
  public Optional<long[]> documents(long batchRow) {
    return Optional.ofNullable(values.documents).map(documents -> documents.row(batchRow).clone());
  }

  /** Returns the first position of the document that holds this one; 0 without documents. */
  public long documentStart(long batchRow, long position) {
    return values.documents == null ? 0 : values.documents.start(batchRow, position);
  }

  /** Returns the position after that document's last; {@code Long.MAX_VALUE} without documents. */
  public long documentEnd(long batchRow, long position) {
    return values.documents == null ? Long.MAX_VALUE : values.documents.end(batchRow, position);
  }

  /** Returns the block mask, if there is one. */
  public Optional<Tensor> blockMask() {
    return Optional.ofNullable(values.blockMask);
  }

  /** Returns the side of a mask's blocks in tokens, or 0 without a mask. */
  public int blockSize() {
    return values.blockSize;
  }

  /** Returns whether there are ALiBi slopes. */
  public boolean hasAlibi() {
    return values.slopes != null;
  }

  /** Returns a query head's ALiBi slope, or 0 without slopes. */
  public float alibiSlope(int head) {
    return values.slopes == null ? 0 : values.slopes[head];
  }

  /** Returns the sinks, if there are any. */
  public Optional<Tensor> sinks() {
    return Optional.ofNullable(values.sinks);
  }

  /** Returns the probability that a weight is dropped. */
  public float dropout() {
    return values.dropout;
  }

  /** Returns the seed of the dropout mask. */
  public long dropoutSeed() {
    return values.seed;
  }

  boolean hasDocuments() {
    return values.documents != null;
  }

  /** Checks these options against a layer, and returns that layer's problem on one rank. */
  AttentionProblem problem(int rank, AttentionShape shape, TokenLayout layout) {
    long keys = layout.keys().length();
    checkFits(shape.batch(), shape.heads(), layout.length(), keys);
    var visible = new VisibleRange(Band.of(this, layout.length(), keys), values.documents);
    return new AttentionProblem(rank, shape, layout, this, visible);
  }

  /**
   * Fails every rank unless all are making this call, with the same elements in the options'
   * tensors. Returns a number for the call that is the same on all ranks.
   */
  long agree(Communicator world, String call) {
    String differing =
        values.sinks == null
            ? "block mask"
            : values.blockMask == null ? "sinks" : "block mask or sinks";
    return InternalCalls.agree(
        world,
        call,
        Stream.concat(blockMask().stream(), sinks().stream()).toList(),
        "Rank %d differs from the group's first rank in the values of the "
            + differing
            + ". Options describe the whole problem, so pass the same on every rank.");
  }

  boolean hasWindow() {
    return values.windowLeft != UNBOUNDED || values.windowRight != UNBOUNDED;
  }

  /** Returns whether nothing but the causal mask and the scale changes the result. */
  boolean isPlain() {
    return !hasWindow()
        && values.softcap == 0
        && values.documents == null
        && values.blockMask == null
        && values.slopes == null
        && values.sinks == null
        && values.dropout == 0;
  }

  /** Checks these options against the global sizes of a problem. */
  void checkFits(long batchRows, int heads, long queries, long keys) {
    if (values.documents != null) {
      values.documents.checkFits(batchRows, queries, keys);
    }
    if (values.slopes != null) {
      Checks.require(
          values.slopes.length == heads,
          "There are %d ALiBi slopes for %d heads. Give one for each query head.",
          values.slopes.length,
          heads);
    }
    if (values.sinks != null) {
      Checks.input("sinks", values.sinks, "[heads]", heads);
    }
    Tensor mask = values.blockMask;
    if (mask != null) {
      Checks.input(
          "The block mask",
          mask,
          "[heads or 1, query blocks, key blocks] with blocks of " + values.blockSize,
          mask.size(0) == 1 ? 1 : heads,
          Math.ceilDiv(queries, values.blockSize),
          Math.ceilDiv(keys, values.blockSize));
    }
  }

  /** Describes the options. Arrays appear as a hash, and tensors by their shape alone. */
  @Override
  public String toString() {
    var text = new StringJoiner(", ").add(values.causal ? "causal" : "not causal");
    if (values.scale != null) {
      text.add("scale " + values.scale);
    }
    if (hasWindow()) {
      text.add("window " + values.windowLeft + "," + values.windowRight);
    }
    if (values.softcap != 0) {
      text.add("softcap " + values.softcap);
    }
    if (values.documents != null) {
      text.add(values.documents.toString());
    }
    if (values.blockMask != null) {
      text.add("blocks of " + values.blockSize + " " + values.blockMask);
    }
    if (values.slopes != null) {
      text.add("ALiBi #" + Long.toHexString(hashOf(values.slopes)));
    }
    if (values.sinks != null) {
      text.add("sinks " + values.sinks);
    }
    if (values.dropout != 0) {
      text.add("dropout " + values.dropout + " with seed " + values.seed);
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

  /** Compares every option. A block mask or sinks must be the same {@code Tensor} object. */
  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof AttentionOptions that
        && Arrays.deepEquals(values.all(), that.values.all());
  }

  @Override
  public int hashCode() {
    return Arrays.deepHashCode(values.all());
  }

  private static final class Values {
    boolean causal;
    boolean deterministic;
    @Nullable Float scale;
    long windowLeft = UNBOUNDED;
    long windowRight = UNBOUNDED;
    float softcap;
    @Nullable Documents documents;
    @Nullable Tensor blockMask;
    int blockSize;
    float @Nullable [] slopes;
    @Nullable Tensor sinks;
    float dropout;
    long seed;

    Values() {}

    Values(Values other) {
      causal = other.causal;
      deterministic = other.deterministic;
      scale = other.scale;
      windowLeft = other.windowLeft;
      windowRight = other.windowRight;
      softcap = other.softcap;
      documents = other.documents;
      blockMask = other.blockMask;
      blockSize = other.blockSize;
      slopes = other.slopes;
      sinks = other.sinks;
      dropout = other.dropout;
      seed = other.seed;
    }

    @Nullable Object[] all() {
      return new @Nullable Object[] {
        causal,
        deterministic,
        scale,
        windowLeft,
        windowRight,
        softcap,
        documents,
        blockMask,
        blockSize,
        slopes,
        sinks,
        dropout,
        seed
      };
    }
  }
}
