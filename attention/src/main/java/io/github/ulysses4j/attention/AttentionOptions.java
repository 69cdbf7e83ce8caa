package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.attention.mask.BatchRows;
import io.github.ulysses4j.attention.mask.DenseTerm;
import io.github.ulysses4j.attention.mask.Documents;
import io.github.ulysses4j.attention.mask.KeyMask;
import io.github.ulysses4j.attention.mask.MaskSpec;
import io.github.ulysses4j.attention.mask.SequenceMask;
import io.github.ulysses4j.attention.mask.VisibleRange;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.internal.InternalCalls;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.util.Optional;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;

/**
 * Which keys each query sees, and how their scores are formed. Positions, heads and batch rows are
 * global: every rank passes the same options, whatever part of the sequence it holds.
 *
 * <p>Query {@code i} sits at key position {@code pos = i + keyLength - queryLength}. Masks combine
 * by AND. The score of key {@code j} is {@code scale * q·k}, then capped, then biased.
 *
 * <p>Options are immutable, and any thread may use them. Arrays and a key mask are copied. Other
 * tensors are borrowed, and must stay open and unchanged from a forward pass until its backward
 * pass.
 */
public final class AttentionOptions {
  /** A window edge that hides nothing. */
  public static final long UNBOUNDED = -1;

  private static final AttentionOptions FULL = new AttentionOptions(new OptionValues());

  static {
    SequenceMask.setSource(
        (options, queries, keys) ->
            options.values.sequenceMask(Band.of(options, queries, keys), queries, keys));
  }

  // Reached through a final field, so it is published safely; never changed afterwards.
  private final OptionValues values;

  private AttentionOptions(OptionValues values) {
    this.values = values;
  }

  /** Returns options in which every query sees every key. */
  public static AttentionOptions full() {
    return FULL;
  }

  /** Returns options in which a query sees the keys {@code j <= pos}. */
  public static AttentionOptions causal() {
    var values = new OptionValues();
    values.causal = true;
    return new AttentionOptions(values);
  }

  /** Multiplies {@code q·k} by this, in place of {@code 1 / sqrt(dim)}. */
  public AttentionOptions withScale(double scale) {
    Checks.require(
        Float.isFinite((float) scale),
        "The scale is %s, but it must be a finite f32. Leave it out for 1/sqrt(dim).",
        scale);
    var next = new OptionValues(values);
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
    return new AttentionOptions(values.withWindow(left, right));
  }

  /** Replaces each score with {@code cap * tanh(score / cap)}. A cap of 0 switches this off. */
  public AttentionOptions withSoftcap(double cap) {
    Checks.require(
        cap == 0 || (cap >= 1e-15 && cap <= 1e15),
        "The softcap is %s, but it must lie between 1e-15 and 1e15. Give 0 for no cap.",
        cap);
    var next = new OptionValues(values);
    next.softcap = (float) cap;
    return new AttentionOptions(next);
  }

  /**
   * Packs documents into each batch row (varlen attention), so that a query sees only its own
   * document. The boundaries rise from 0 to the sequence length, as {@code cu_seqlens} does; a
   * repeated one is an empty document.
   */
  public AttentionOptions withDocuments(long... boundaries) {
    return with(values.spec().withDocuments(Documents.of(new long[][] {boundaries}, true)));
  }

  /**
   * Packs documents whose numbers of queries and keys differ, as {@code cu_seqlens_q} and {@code
   * cu_seqlens_k} do. The causal mask, the window and ALiBi align bottom-right in each document.
   */
  public AttentionOptions withDocuments(long[] queryBoundaries, long[] keyBoundaries) {
    return with(values.spec().withDocuments(Documents.of(queryBoundaries, keyBoundaries)));
  }

  /** As {@link #withDocuments(long...)}, with separate boundaries for each batch row. */
  public AttentionOptions withDocumentsPerRow(long[][] boundaries) {
    return with(values.spec().withDocuments(Documents.of(boundaries, false)));
  }

  /**
   * Pads the batch rows of self-attention. Padding costs no time and may hold anything, NaN
   * included. Its outputs and gradients are 0.
   */
  public AttentionOptions withPadding(Padding padding) {
    return with(values.spec().withPadding(null, padding.rows));
  }

  /**
   * Pads the queries and the keys separately. The causal mask, the window and ALiBi align a row's
   * last real query with its last real key.
   */
  public AttentionOptions withPadding(Padding queries, Padding keys) {
    return with(values.spec().withPadding(queries.rows, keys.rows));
  }

  /**
   * Hides the keys that are 0 in a padding mask, as {@code attention_mask} does in {@code
   * transformers}. They may hold anything, NaN included. Positions do not move, and queries at
   * those positions still see the other keys.
   *
   * @param mask bools or integers, {@code [batch or 1, keys]}. It is copied now, which waits for
   *     its GPU if it is on one
   */
  public AttentionOptions withKeyMask(Tensor mask) {
    return with(values.spec().withKeyMask(KeyMask.of(mask)));
  }

  /** Lets each query see only its ranges of keys. */
  public AttentionOptions withKeyRanges(KeyRanges ranges) {
    Checks.require(
        !values.causal || !ranges.rule.replacesCausalMask(),
        "The key ranges are %s, which show later keys, but the causal mask would hide those again."
            + " Start from AttentionOptions.full(): these ranges are causal elsewhere.",
        ranges);
    return with(values.spec().withRanges(ranges.rule));
  }

  private AttentionOptions with(MaskSpec spec) {
    return new AttentionOptions(values.with(spec));
  }

  /**
   * Sets a dense mask, as PyTorch's {@code attn_mask}: a false bool hides a pair, and a float is
   * added to its score. Tiles that are all false or −∞ are skipped.
   *
   * @param mask bool, u8, f32, bf16 or f16, with any strides. It broadcasts to {@code [batch,
   *     heads, queries, keys]}
   */
  public AttentionOptions withMask(Tensor mask) {
    var next = new OptionValues(values);
    next.mask = DenseTerm.checkedMask(mask);
    return new AttentionOptions(next);
  }

  /**
   * Adds a bias to each score, after the soft cap.
   *
   * @param bias f32, bf16 or f16, {@code [batch, heads, queries, keys]} with any strides. An axis
   *     of size 1 is broadcast
   */
  public AttentionOptions withBias(Tensor bias) {
    return withBias(bias, false);
  }

  /** As {@link #withBias}, and a backward pass also gives {@link Gradients#dbias}. */
  public AttentionOptions withTrainableBias(Tensor bias) {
    return withBias(bias, true);
  }

  private AttentionOptions withBias(Tensor bias, boolean trains) {
    var next = new OptionValues(values);
    next.bias = DenseTerm.checkedBias(bias);
    next.trainsBias = trains;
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
    var next = new OptionValues(values);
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
    var next = new OptionValues(values);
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
    var next = new OptionValues(values);
    next.sinks = sinks;
    return new AttentionOptions(next);
  }

  /**
   * Returns these options with no sinks. If a row is merged from partial results, only one of them
   * may include the sinks.
   */
  public AttentionOptions withoutSinks() {
    var next = new OptionValues(values);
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
    var next = new OptionValues(values);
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
    var next = new OptionValues(values);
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
   *
   * @throws IllegalStateException if the keys have other boundaries than the queries
   */
  public Optional<long[]> documents(long batchRow) {
    return Optional.ofNullable(values.spec().documents()).map(each -> each.row(batchRow).clone());
  }

  /**
   * Returns the first position of the document that holds this one; 0 without documents.
   *
   * @throws IllegalStateException as {@link #documents} does
   */
  public long documentStart(long batchRow, long position) {
    Documents documents = values.spec().documents();
    return documents == null ? 0 : documents.around(batchRow, position).start();
  }

  /**
   * Returns the position after that document's last; {@code Long.MAX_VALUE} without documents.
   *
   * @throws IllegalStateException as {@link #documents} does
   */
  public long documentEnd(long batchRow, long position) {
    Documents documents = values.spec().documents();
    return documents == null ? Long.MAX_VALUE : documents.around(batchRow, position).end();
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

  /** Returns the dense mask, with four axes, if there is one. */
  public Optional<Tensor> mask() {
    return Optional.ofNullable(values.mask);
  }

  /** Returns the bias, if there is one. */
  public Optional<Tensor> bias() {
    return Optional.ofNullable(values.bias);
  }

  /** Returns whether the bias was given to {@link #withTrainableBias}. */
  public boolean hasTrainableBias() {
    return values.trainsBias;
  }

  OptionValues values() {
    return values;
  }

  /** Returns the same options over other views of their tensors. */
  AttentionOptions withTensors(UnaryOperator<Tensor> view) {
    return new AttentionOptions(values.withTensors(view));
  }

  /** Checks these options against a layer, and returns that layer's problem on one rank. */
  AttentionProblem problem(int rank, AttentionShape shape, TokenLayout layout) {
    long keys = layout.keys().length();
    values.checkFits(new BatchRows(shape.batch(), true), shape.heads(), layout.length(), keys);
    var visible = new VisibleRange(SequenceMask.of(this, layout.length(), keys));
    return new AttentionProblem(rank, shape, layout, this, visible, values.compared().size());
  }

  /**
   * Fails every rank unless all are making this call, with the same elements in the options'
   * tensors. Returns a number for the call that is the same on all ranks.
   */
  long agree(Communicator world, String call) {
    return InternalCalls.agree(
        world,
        call,
        values.compared(),
        "Rank %d differs from the group's first rank in the values of the "
            + String.join(" or ", values.tensors().keySet())
            + ". Options describe the whole problem, so pass the same on every rank.");
  }

  /** Describes the options. Arrays appear as a hash, and tensors by their shape alone. */
  @Override
  public String toString() {
    return values.toString();
  }

  /** Compares every option. Borrowed tensors must be the same {@code Tensor} objects. */
  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof AttentionOptions that && values.equals(that.values);
  }

  @Override
  public int hashCode() {
    return values.hashCode();
  }
}
