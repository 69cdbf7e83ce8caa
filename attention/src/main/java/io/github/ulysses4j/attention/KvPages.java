package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.cache.CacheMesh;
import io.github.ulysses4j.attention.cache.CacheStep;
import io.github.ulysses4j.attention.cache.PageOwners;
import io.github.ulysses4j.attention.cache.PageShape;
import io.github.ulysses4j.attention.cache.PagedAttention;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.Qkv;
import io.github.ulysses4j.attention.internal.Queries;
import io.github.ulysses4j.attention.internal.RowSegments;
import io.github.ulysses4j.attention.internal.TensorLeases;
import io.github.ulysses4j.attention.mask.Positions;
import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.List;

/**
 * Keys and values in a cache of the caller's own, to attend over with the kernels of {@link
 * KvCache}. Each page is {@code [batch, tokens, kvHeads, dim]}, with any number of tokens and any
 * strides that leave {@code dim} contiguous. Tokens past the valid length are never read. As in
 * latent attention, a page of v may be a view of its k.
 *
 * <p>The queries are the last positions of the sequence, so write their keys first. The options are
 * those that {@link KvCache#open} takes.
 *
 * <p>Immutable; it borrows its tensors, and any thread may use it.
 */
public final class KvPages {
  private final List<Page> pages;
  private final long length;

  private KvPages(List<Page> pages, long length) {
    this.pages = pages;
    this.length = length;
  }

  /** Returns one buffer, whose first {@code length} tokens are valid. */
  public static KvPages of(Tensor k, Tensor v, long length) {
    return of(List.of(k), List.of(v), length);
  }

  /** Returns pages that follow one another, whose first {@code length} tokens are valid. */
  public static KvPages of(List<Tensor> k, List<Tensor> v, long length) {
    long[] starts = new long[k.size()];
    long capacity = 0;
    for (int i = 0; i < starts.length; i++) {
      Checks.rows("A page of k", k.get(i));
      starts[i] = capacity;
      capacity += k.get(i).size(1);
    }
    Checks.require(
        length <= capacity,
        "The valid length is %d, but the pages hold %d tokens. Pass them all, or give their starts.",
        length,
        capacity);
    return of(k, v, starts, length);
  }

  /**
   * Returns some of the pages of a sequence: a rank's share, or what a window still sees. Positions
   * that no page holds count as hidden.
   *
   * @param k at least one page, which may be empty, since it gives the sizes
   * @param starts the position of each page's first token, in rising order
   * @param length the length of the whole sequence
   */
  public static KvPages of(List<Tensor> k, List<Tensor> v, long[] starts, long length) {
    Checks.require(
        !k.isEmpty() && v.size() == k.size() && starts.length == k.size(),
        "There are %d pages of k, %d of v and %d starts, but there must be as many, and at least one."
            + " A page may have no tokens.",
        k.size(),
        v.size(),
        starts.length);
    Checks.require(
        length >= 0 && length <= TokenLayout.MAX_LENGTH,
        "The valid length is %d, but it must be from 0 to 2^48.",
        length);
    var pages = new ArrayList<Page>();
    long end = 0;
    for (int i = 0; i < starts.length; i++) {
      var page = new Page(k.get(i), v.get(i), starts[i]);
      check(page, pages.isEmpty() ? page : pages.getFirst(), i);
      Checks.require(
          page.start() >= end && page.start() <= TokenLayout.MAX_LENGTH,
          "Page %d starts at %d, but it must start from %d to 2^48. List the pages in order.",
          i,
          page.start(),
          end);
      end = page.end();
      pages.add(page);
    }
    return new KvPages(List.copyOf(pages), length);
  }

  private static void check(Page page, Page first, int index) {
    Checks.rows("A page of k", page.k());
    Checks.rows("A page of v", page.v());
    Checks.require(
        isLike(page.k(), first.k(), page.tokens(), first.k().size(3))
            && isLike(page.v(), first.k(), page.tokens(), first.v().size(3)),
        "Page %d is %s and %s, and page 0 is %s and %s. As [batch, tokens, kvHeads, dim], pages may"
            + " differ only in tokens, and k and v only in dim.",
        index,
        page.k(),
        page.v(),
        first.k(),
        first.v());
  }

  private static boolean isLike(Tensor rows, Tensor first, long tokens, long dim) {
    return rows.dtype() == first.dtype()
        && rows.size(0) == first.size(0)
        && rows.size(1) == tokens
        && rows.size(2) == first.size(2)
        && rows.size(3) == dim;
  }

  /** Attends on one rank, on the device of {@code q}, and returns {@code into}. */
  public AttentionOutput attend(Tensor q, AttentionOptions options, AttentionOutput into) {
    Device device = q.device();
    AttentionShape shape = check(q, options, into);
    try (var leases = new TensorLeases(device);
        var local = local(device, shape, leases)) {
      ForwardResult result = leases.hold(into);
      int group = shape.heads() / shape.kvHeads();
      RowSegments visible = KvCache.visibleKeys(options, q.size(1), length);
      local.forward(new Queries(leases.hold(q), options, 0, group, visible), length, result);
    }
    return into;
  }

  /**
   * Attends over the pages of all ranks, which hold different positions of all KV heads. A position
   * that two ranks hold is refused, if a query sees it. It is collective, as the calls of {@link
   * SequenceParallelAttention} are, and returns {@code into}.
   *
   * @param q this rank's queries, which may be none
   * @param layout which of the queries each rank has
   */
  public AttentionOutput attend(
      Communicator world,
      Tensor q,
      TokenLayout layout,
      AttentionOptions options,
      AttentionOutput into) {
    return CollectiveCall.run(
        world,
        () -> {
          AttentionShape shape = check(q, options, into);
          layout.checkRanks(world);
          var mesh = new CacheMesh(shape, 1, world.size());
          layout.checkShard("q", q, 1, world.rank());
          RowSegments visible = KvCache.visibleKeys(options, layout.length(), length);
          agree(world, shape, layout, options, visible.keys());
          try (var leases = new TensorLeases(world.device());
              var step = new CacheStep(world, LocalAttention.on(world.device()), mesh, layout);
              var local = local(world.device(), shape, leases)) {
            ForwardResult result = leases.hold(into);
            Tensor all = step.routeQueries(leases.hold(q));
            step.exchange("attention over pages");
            step.attend(local, all, options, visible, length, result);
          }
          return into;
        });
  }

  private void agree(
      Communicator world,
      AttentionShape shape,
      TokenLayout layout,
      AttentionOptions options,
      Positions seen) {
    if (world.size() == 1) {
      world.checkHealthy();
      return;
    }
    String call =
        "attention over pages (%s; %s; %s, of %s)".formatted(shape, options, layout, length);
    PageOwners.check(world, call, pages, seen.start(), seen.end());
    if (options.sinks().isPresent()) {
      options.agree(world, call);
    }
  }

  private AttentionShape check(Tensor q, AttentionOptions options, AttentionOutput into) {
    Page first = pages.getFirst();
    AttentionShape shape = AttentionShape.of(q, first.k(), first.v());
    KvCache.checkOptions(options, shape);
    into.checkWritable(q.dtype(), new long[] {q.size(0), q.size(1), q.size(2), shape.valueDim()});
    AliasCheck.checkForward(new Qkv(q, first.k(), first.v()), options, into);
    AliasCheck.checkPages(pages, into);
    return shape;
  }

  private PagedAttention local(Device device, AttentionShape shape, TensorLeases leases) {
    List<Page> valid =
        pages.stream()
            .filter(page -> page.start() < length && page.tokens() > 0)
            .map(page -> new Page(leases.hold(page.k()), leases.hold(page.v()), page.start()))
            .toList();
    var pageShape = new PageShape(shape, shape.kvHeads(), false, false);
    return new PagedAttention(device, LocalAttention.on(device), pageShape, valid);
  }
}
