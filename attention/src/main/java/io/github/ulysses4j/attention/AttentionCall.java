package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.internal.Dropout;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.mask.Band;
import io.github.ulysses4j.attention.mask.BatchRows;
import io.github.ulysses4j.attention.mask.BlockMask;
import io.github.ulysses4j.attention.mask.DenseTerm;
import io.github.ulysses4j.attention.mask.SequenceMask;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.memory.Tensor;
import java.util.Objects;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * The inputs of one {@link LocalAttention} call: some queries, keys and heads, and their offsets in
 * the whole problem. With the offsets, masks, biases and dropout are right for any part of the
 * problem. The methods that take indices take local ones, into {@link #q} and {@link #k}.
 *
 * <p>Immutable; it borrows its tensors, and any thread may use it.
 */
public final class AttentionCall {
  private final Qkv qkv;
  private final AttentionOptions options;
  private final Part queries;
  private final Part keys;
  private final Part heads;
  private final long kvHeads;

  /** Null if the call has the whole batch. */
  private final @Nullable Long firstBatchRow;

  private record Part(long first, long total) {}

  private AttentionCall(
      Qkv qkv,
      AttentionOptions options,
      Part queries,
      Part keys,
      Part heads,
      long kvHeads,
      @Nullable Long firstBatchRow) {
    this.qkv = qkv;
    this.options = Objects.requireNonNull(options, "options");
    this.queries = queries;
    this.keys = keys;
    this.heads = heads;
    this.kvHeads = kvHeads;
    this.firstBatchRow = firstBatchRow;
  }

  /**
   * Returns a call on a whole problem. For a part of one, give its offsets with the {@code with}
   * methods.
   *
   * @param q {@code [batch, queries, heads, dim]}
   * @param k {@code [batch, keys, kvHeads, dim]}
   * @param v {@code [batch, keys, kvHeads, valueDim]}
   */
  public static AttentionCall of(Tensor q, Tensor k, Tensor v, AttentionOptions options) {
    var qkv = new Qkv(q, k, v);
    AttentionShape.checkInputs(qkv);
    return new AttentionCall(
        qkv,
        options,
        new Part(0, q.size(1)),
        new Part(0, k.size(1)),
        new Part(0, q.size(2)),
        k.size(2),
        null);
  }

  /** Says that {@code q} starts at position {@code first} of {@code queryLength} queries. */
  public AttentionCall withQueries(long first, long queryLength) {
    Part part = part("queries", first, q().size(1), queryLength);
    return new AttentionCall(qkv, options, part, keys, heads, kvHeads, firstBatchRow);
  }

  /** Says that {@code k} and {@code v} start at position {@code first} of {@code keyLength}. */
  public AttentionCall withKeys(long first, long keyLength) {
    Part part = part("keys", first, k().size(1), keyLength);
    return new AttentionCall(qkv, options, queries, part, heads, kvHeads, firstBatchRow);
  }

  /**
   * Says that {@code q} starts at head {@code first} of {@code allHeads}, and that {@code k} and
   * {@code v} hold just the KV heads that those use, of {@code allKvHeads}.
   */
  public AttentionCall withHeads(int first, int allHeads, int allKvHeads) {
    AttentionShape.checkHeads(allHeads, allKvHeads);
    Part part = part("heads", first, q().size(2), allHeads);
    return new AttentionCall(qkv, options, queries, keys, part, allKvHeads, firstBatchRow);
  }

  /** Says that the tensors start at this row of a larger batch. */
  public AttentionCall withFirstBatchRow(long first) {
    Checks.require(first >= 0, "The first batch row is %d, but it cannot be negative.", first);
    return new AttentionCall(qkv, options, queries, keys, heads, kvHeads, first);
  }

  private static Part part(String what, long first, long count, long total) {
    Checks.require(
        first >= 0 && total >= 0 && count <= total - first,
        "%d %s from index %d do not fit in %d. Give the global index and the global count.",
        count,
        what,
        first,
        total);
    return new Part(first, total);
  }

  /** Returns the queries, {@code [batch, queries, heads, dim]}. */
  public Tensor q() {
    return qkv.q();
  }

  /** Returns the keys, {@code [batch, keys, kvHeads, dim]}. */
  public Tensor k() {
    return qkv.k();
  }

  /** Returns the values, {@code [batch, keys, kvHeads, valueDim]}. */
  public Tensor v() {
    return qkv.v();
  }

  /** Returns the options, which refer to global positions, heads and batch rows. */
  public AttentionOptions options() {
    return options;
  }

  /** Returns the number of queries in the whole sequence. */
  public long queryLength() {
    return queries.total();
  }

  /** Returns the number of keys in the whole sequence. */
  public long keyLength() {
    return keys.total();
  }

  /** Returns the global position of the first query. */
  public long firstQuery() {
    return queries.first();
  }

  /** Returns the global position of the first key. */
  public long firstKey() {
    return keys.first();
  }

  /** Returns the global index of the first query head. */
  public int firstHead() {
    return (int) heads.first();
  }

  /** Returns the global index of the first batch row. */
  public long firstBatchRow() {
    return firstBatchRow == null ? 0 : firstBatchRow;
  }

  /** Returns how many query heads of the whole problem share each KV head. */
  public int headsPerKvHead() {
    return (int) (heads.total() / kvHeads);
  }

  /** Returns the local KV head of a local query head. Groups at either end may be partial. */
  public int kvHeadOf(int head) {
    long group = headsPerKvHead();
    return (int) ((heads.first() + head) / group - heads.first() / group);
  }

  /** Returns whether all masks show this key to this query. */
  public boolean isVisible(long batchRow, int head, long query, long key) {
    long i = firstQuery() + query;
    long j = firstKey() + key;
    BlockMask blocks = BlockMask.of(options);
    return SequenceMask.of(this).row(firstBatchRow() + batchRow).isVisible(i, j)
        && (blocks == null
            || blocks.shows(firstHead() + head, i / blocks.blockSize(), j / blocks.blockSize()))
        && term(options.mask(), batchRow, head, query, key) != Double.NEGATIVE_INFINITY;
  }

  /** Returns the score of a pair whose product {@code q·k} is this: scaled, capped and biased. */
  public double score(long batchRow, int head, long query, long key, double product) {
    double scaled = options.scale((int) q().size(3)) * product;
    double cap = options.softcap();
    double capped = cap == 0 ? scaled : cap * StrictMath.tanh(scaled / cap);
    double slope = options.alibiSlope(firstHead() + head);
    Band band =
        SequenceMask.of(this)
            .row(firstBatchRow() + batchRow)
            .segmentOf(firstQuery() + query)
            .band();
    return capped
        - slope * (double) Math.abs(query + band.localTo(this).diagonal() - key)
        + term(options.mask(), batchRow, head, query, key)
        + term(options.bias(), batchRow, head, query, key);
  }

  /**
   * As {@link #score(long, int, long, long, double)}, where all batch rows form their scores alike.
   *
   * @throws IllegalStateException if a bias, a dense mask, or ALiBi over padding can differ between
   *     the rows
   */
  public double score(int head, long query, long key, double product) {
    SequenceMask mask = SequenceMask.of(this);
    if (options.bias().filter(bias -> bias.size(0) > 1).isPresent()
        || options.mask().filter(each -> each.size(0) > 1).isPresent()
        || (options.hasAlibi() && mask.hasShiftedBands() && mask.rows().size() > 1)) {
      throw new IllegalStateException(
          "With the options '%s', a score depends on its batch row. Pass that row to score."
              .formatted(options));
    }
    return score(0, head, query, key, product);
  }

  private double term(Optional<Tensor> tensor, long batchRow, int head, long query, long key) {
    return tensor.isEmpty()
        ? 0
        : new DenseTerm(tensor.get())
            .get(
                firstBatchRow() + batchRow,
                (long) firstHead() + head,
                firstQuery() + query,
                firstKey() + key);
  }

  /** Returns the factor on a weight after the softmax: 0 if dropped, else {@code 1 / (1 - p)}. */
  public float dropoutFactor(long batchRow, int head, long query, long key) {
    return new Dropout(options.dropout(), options.dropoutSeed())
        .factor(
            firstBatchRow() + batchRow, firstHead() + head, firstQuery() + query, firstKey() + key);
  }

  Qkv qkv() {
    return qkv;
  }

  /** Returns the same part of the same problem, over other views of its tensors. */
  AttentionCall withInputs(Qkv views, AttentionOptions viewed) {
    return new AttentionCall(views, viewed, queries, keys, heads, kvHeads, firstBatchRow);
  }

  /** Checks what can only be checked once all the offsets have been given. */
  void check() {
    AttentionShape.checkInputs(qkv);
    AttentionShape.checkHeads(heads.total(), kvHeads);
    int localHeads = (int) q().size(2);
    int used = localHeads == 0 ? 0 : kvHeadOf(localHeads - 1) + 1;
    Checks.require(
        k().size(2) == used,
        "k has %d heads, but the %d query heads from head %d use %d. Pass just those.",
        k().size(2),
        localHeads,
        firstHead(),
        used);
    var batch = new BatchRows(firstBatchRow() + q().size(0), firstBatchRow == null);
    options.values().checkFits(batch, (int) heads.total(), queryLength(), keyLength());
  }

  long[] outShape() {
    return new long[] {q().size(0), q().size(1), q().size(2), v().size(3)};
  }
}
