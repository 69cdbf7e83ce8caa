package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.cache.CacheMesh;
import io.github.ulysses4j.attention.cache.CacheScratch;
import io.github.ulysses4j.attention.cache.CacheStep;
import io.github.ulysses4j.attention.cache.PageShape;
import io.github.ulysses4j.attention.cache.PageStore;
import io.github.ulysses4j.attention.cache.PagedAttention;
import io.github.ulysses4j.attention.internal.AttentionProblem;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.PageKernel;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.internal.RowSegments;
import io.github.ulysses4j.attention.internal.TensorLeases;
import io.github.ulysses4j.attention.mask.BatchRows;
import io.github.ulysses4j.attention.mask.MaskSpec;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * One layer's paged KV cache, sharded over the ranks. It is split by KV heads as far as the ranks
 * divide them, and beyond that the pages are assigned round-robin. No page is held twice. Pages
 * that a sliding window has passed are dropped.
 *
 * <p>{@link #attend} serves both a chunk of a prompt and one new token. It is collective, and fails
 * as the calls of {@link SequenceParallelAttention} do. It also fails if the ranks call it on
 * different caches. A call that throws adds nothing. The rows of a batch grow together, so pad
 * shorter prompts on the left, and open the cache with {@link Padding#leading}.
 *
 * <p>Each rank opens its own, and closes it. It borrows the communicator, and like the communicator
 * it is used by one thread at a time. For a cache that you keep yourself, see {@link KvPages}.
 */
public final class KvCache implements AutoCloseable {
  /** {@link #truncate} can always drop this many of the last call's tokens, even under a window. */
  private static final int TRUNCATABLE_TOKENS = 16;

  private final Communicator world;
  private final AttentionShape shape;
  private final AttentionOptions callersOptions;
  private final KvCacheOptions storage;
  private final CacheMesh mesh;
  private final PageShape pageShape;
  private final PageStore store;
  private final LocalAttention flash;
  private final PageKernel kernel;
  private final String description;
  private final TensorArena sinksArena;
  private @Nullable Tensor ownSinks;

  /** The caller's options, with the cache's own copy of any sinks once a sequence has begun. */
  private AttentionOptions options;

  private @Nullable PagedAttention local;
  private long localChanges;
  private long length;

  /** Every position from this one on is still held. */
  private long oldest;

  /** The last layout that the ranks compared. To save latency, decoding compares only a new one. */
  private @Nullable TokenLayout agreed;

  /**
   * The number of the call that began this sequence. It is the same on all ranks, and every step's
   * all-to-all carries it, so that ranks notice if they use different caches of one shape.
   */
  private long firstCall;

  private boolean closed;

  private KvCache(
      Communicator world, AttentionShape shape, AttentionOptions options, KvCacheOptions storage) {
    checkOptions(options, shape);
    Checks.require(
        !storage.latent || shape.valueDim() <= shape.dim(),
        "The values have %d channels, so they cannot be the first of the keys' %d."
            + " Leave out withValuesInKeys.",
        shape.valueDim(),
        shape.dim());
    this.world = world;
    this.shape = shape;
    this.callersOptions = options;
    this.options = options;
    this.storage = storage;
    mesh = CacheMesh.of(shape, world.size());
    pageShape = new PageShape(shape, shape.kvHeads() / mesh.groups(), storage.int8, storage.latent);
    store =
        new PageStore(
            world.device(), pageShape, storage.pageTokens(), storage.spill, storage.residentBytes);
    sinksArena = TensorArena.on(world.device());
    flash = LocalAttention.on(world.device());
    kernel = PagedAttention.kernelOf(world.device());
    description = "%s; %s; %s".formatted(shape, options, storage.pages());
  }

  /** Opens an empty cache with the {@link KvCacheOptions#defaults}. */
  public static KvCache open(Communicator world, AttentionShape shape, AttentionOptions options) {
    return open(world, shape, options, KvCacheOptions.defaults());
  }

  /**
   * Opens an empty cache. It is not collective, and allocates nothing.
   *
   * @param options those of every call, with no dropout, no bias but ALiBi, and no mask but the
   *     causal one, a window and {@link Padding#leading}. The first call of each sequence copies
   *     any sinks, so they must be open then, and a change to them applies from the next sequence
   */
  public static KvCache open(
      Communicator world, AttentionShape shape, AttentionOptions options, KvCacheOptions storage) {
    return new KvCache(world, shape, options, storage);
  }

  /**
   * Does the loading and compiling that a sequence of this length needs. It is optional, and not
   * collective. On a GPU, call it before the first {@link #attend} of any cache.
   */
  public void prepare(long tokens) {
    flash.prepare(shape.withoutBackward(), TokenLayout.contiguous(tokens, 1), options);
    kernel.prepare(shape, tokens, storage.int8);
  }

  /**
   * Appends keys and values, and attends over all that the cache then holds. Each rank passes the
   * new tokens that the layout assigns to it, which may be none. The tensors are those of {@link
   * SequenceParallelAttention}.
   *
   * <p>The queries are the last positions of the sequence. With {@link TokenLayout#withKeyLength}
   * there can be fewer than new keys, or none, which only appends.
   *
   * @param layout of the new tokens alone, such as {@code contiguous(1, ranks)} for one, on rank 0
   * @return this rank's results, which belong to the arena
   */
  public AttentionOutput attend(
      Tensor q, Tensor k, Tensor v, TokenLayout layout, TensorArena arena) {
    return CollectiveCall.run(
        world,
        () ->
            step(
                new Qkv(q, k, v),
                layout,
                problem -> problem.allocateOutput(arena::allocate).asOutput()));
  }

  /** As {@link #attend(Tensor, Tensor, Tensor, TokenLayout, TensorArena)}, into given tensors. */
  public AttentionOutput attend(
      Tensor q, Tensor k, Tensor v, TokenLayout layout, AttentionOutput into) {
    return CollectiveCall.run(world, () -> step(new Qkv(q, k, v), layout, _ -> into));
  }

  private AttentionOutput step(
      Qkv given, TokenLayout layout, Function<AttentionProblem, AttentionOutput> results) {
    checkOpen();
    if (length == 0) {
      callersOptions.sinks().ifPresent(this::copySinks);
    }
    AttentionShape givenShape = AttentionShape.of(given.q(), given.k(), given.v());
    layout.checkRanks(world);
    AttentionProblem problem = options.problem(world.rank(), givenShape, layout);
    layout.checkShards(given, world.rank());
    Checks.require(
        problem.shape().withoutBackward().equals(shape.withoutBackward()),
        "The tensors are %s, but the cache was opened for %s. Open one for each kind of layer.",
        problem.shape(),
        shape);
    Checks.require(
        !storage.latent
            || given.v().elementCount() == 0
            || new Page(given.k(), given.v(), 0).hasValuesInKeys(),
        "This cache keeps the values in the keys, but v is not a view of k's first channels."
            + " Pass k.slice(3, 0, %d), or leave out withValuesInKeys.",
        shape.valueDim());
    long added = layout.keys().length();
    Checks.require(
        layout.length() <= added,
        "There are %d queries and %d new keys, but each query needs its key. Pass them together.",
        layout.length(),
        added);
    AttentionOutput into = results.apply(problem);
    CheckedStep.checkForward(problem, given, into);
    if (!layout.equals(agreed)) {
      long call =
          options.agree(
              world,
              "cached attention (" + description + "; " + layout + ", after " + length + ")");
      firstCall = length == 0 ? call : firstCall;
      agreed = layout;
    }

    dropUnseenAfter(length);
    try (var leases = new TensorLeases(world.device());
        var step = new CacheStep(world, flash, mesh, layout)) {
      Qkv mine = leases.hold(given);
      ForwardResult result = leases.hold(into);
      Tensor q = step.routeQueries(mine.q());
      var keys = new Page(mine.k(), mine.v(), null, null, 0, storage.latent);
      List<Page> arrivals = step.routeKeys(keys, length, storage.pageTokens());
      step.exchange("the cache begun in call " + firstCall + ", after " + length + " tokens");
      store.write(arrivals, options.values().spec().keyPadding());
      RowSegments visible = visibleKeys(options, layout.length(), length + added);
      step.attend(local(), q, options, visible, length + added, result);
    } catch (RuntimeException e) {
      store.dropFrom(length);
      throw e;
    }
    length += added;
    dropUnseenAfter(length - Math.min(added, TRUNCATABLE_TOKENS));
    return into;
  }

  /** Decoding steps do not compare the ranks' sinks, so they use a copy that cannot change. */
  private void copySinks(Tensor sinks) {
    if (ownSinks == null) {
      ownSinks = sinksArena.allocate(sinks.dtype(), sinks.shape());
    }
    options = callersOptions.withSinks(ownSinks.copyFrom(sinks));
  }

  /** A GPU uploads a block table, so this object is kept until the pages change. */
  private PagedAttention local() {
    if (local == null || localChanges != store.changes()) {
      closeLocal();
      local = new PagedAttention(world.device(), flash, pageShape, store.pages());
      localChanges = store.changes();
    }
    return local;
  }

  private void closeLocal() {
    if (local != null) {
      local.close();
      local = null;
    }
  }

  private void dropUnseenAfter(long tokens) {
    oldest = Math.max(oldest, firstSeenAfter(tokens) / storage.pageTokens() * storage.pageTokens());
    store.dropBefore(oldest);
  }

  /** Returns the first position that the token at this position sees. */
  private long firstSeenAfter(long tokens) {
    long left = options.windowLeft();
    return left == AttentionOptions.UNBOUNDED ? 0 : Math.max(0, tokens - left);
  }

  /** Returns how many tokens have been appended, which is the next one's position. */
  public long length() {
    return length;
  }

  /**
   * Keeps only the first {@code tokens} tokens: to reuse a prompt, to drop rejected speculative
   * tokens, or with 0 to start a new sequence. It sends nothing; if the ranks keep different
   * lengths, the next {@link #attend} fails. Under a window, up to 16 of the last call's tokens can
   * always be taken back. Spilled pages keep their memory for reuse, until none is left.
   *
   * @throws IllegalArgumentException if the next token would see a page that has been dropped
   */
  public void truncate(long tokens) {
    checkOpen();
    Checks.require(
        tokens >= 0 && tokens <= length,
        "Cannot keep %d tokens of a cache that has %d. Give 0 to %d.",
        tokens,
        length,
        length);
    Checks.require(
        tokens == 0 || firstSeenAfter(tokens) >= oldest,
        "Cannot go back to %d tokens: the window has dropped those before %d."
            + " Truncate to 0, and append them again.",
        tokens,
        oldest);
    store.dropFrom(tokens);
    agreed = null;
    length = tokens;
    oldest = Math.min(oldest, tokens);
  }

  /** Returns the bytes of this rank's pages, spilled or not. */
  public long bytes() {
    return store.bytes();
  }

  /** Returns how many of those are spilled. */
  public long spilledBytes() {
    return store.spilledBytes();
  }

  /**
   * Returns the most {@link #bytes} that any rank holds while the cache grows to this many tokens.
   *
   * @param chunk the most tokens that one call adds, which matters under a window
   */
  public long bytesFor(long tokens, long chunk) {
    checkSizes(tokens, chunk);
    long pages = Math.ceilDiv(tokens, storage.pageTokens());
    long left = options.windowLeft();
    if (left != AttentionOptions.UNBOUNDED && left < tokens - chunk) {
      pages = Math.min(pages, 1 + Math.ceilDiv(left + chunk - 1, storage.pageTokens()));
    }
    double ofRank = (double) Math.ceilDiv(pages, mesh.stripes());
    return (long) (ofRank * (double) pageShape.bytes(storage.pageTokens()));
  }

  /**
   * Returns a bound on the pool memory that a call needs on one rank beside the pages, if it adds
   * {@code chunk} evenly split tokens to a cache of up to {@code tokens}. The call frees all of it
   * except the copy of any sinks. The bound does not include the buffers in which NCCL and MPI pack
   * strided views.
   */
  public long scratchBytes(long tokens, long chunk) {
    checkSizes(tokens, chunk);
    long sinks = options.sinks().map(each -> MemoryPool.blockSize(each.byteSize())).orElse(0L);
    long step =
        new CacheScratch(mesh, pageShape, storage.pageTokens(), kernel, flash).bytes(tokens, chunk);
    return Math.min(step, Long.MAX_VALUE - sinks) + sinks;
  }

  /** Returns which keys the last queries of a sequence see. */
  static RowSegments visibleKeys(AttentionOptions options, long queries, long length) {
    return options.values().spec().isEmpty()
        ? RowSegments.ofLastUnpadded(options, queries, length)
        : RowSegments.ofLast(options, queries, length);
  }

  /** Refuses the options that are for training, or that describe only one length. */
  static void checkOptions(AttentionOptions options, AttentionShape shape) {
    OptionValues values = options.values();
    MaskSpec spec = values.spec();
    String ordinaryCall = "Pass all keys to an ordinary attention call, which takes every mask.";
    refuseIf(values.dropout != 0, options, "dropout", "Leave it out: it is for training.");
    refuseIf(spec.documents() != null, options, "documents", "Keep a cache for each document.");
    refuseIf(spec.keyMask() != null, options, "key mask", "Give left padding as Padding.leading.");
    refuseIf(spec.ranges() != null, options, "key ranges", ordinaryCall);
    refuseIf(values.blockMask != null, options, "block mask", ordinaryCall);
    refuseIf(values.mask != null, options, "dense mask", ordinaryCall);
    refuseIf(values.bias != null, options, "bias but ALiBi", ordinaryCall);
    refuseIf(
        !spec.hasOnlyLeadingKeyPadding(),
        options,
        "padding that holds for only one length",
        "Pad on the left, and give it as withPadding(Padding.leading(counts)).");
    values.checkFits(new BatchRows(shape.batch(), true), shape.heads(), 0, 0);
  }

  private static void refuseIf(
      boolean given, AttentionOptions options, String what, String wayOut) {
    Checks.require(
        !given, "The options are '%s', but cached keys take no %s. %s", options, what, wayOut);
  }

  private static void checkSizes(long tokens, long chunk) {
    Checks.require(
        tokens >= 0 && chunk >= 1,
        "The length is %d and the chunk %d, but they must be at least 0 and 1.",
        tokens,
        chunk);
  }

  private void checkOpen() {
    if (closed) {
      throw new IllegalStateException("This cache is closed. Open another.");
    }
  }

  /** Frees the pages. Closing twice is harmless. */
  @Override
  public void close() {
    closed = true;
    closeLocal();
    store.close();
    sinksArena.close();
  }
}
