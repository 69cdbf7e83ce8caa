package io.github.ulysses4j.attention.cache;

import static io.github.ulysses4j.memory.DType.F32;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.internal.ForwardResult;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.Queries;
import io.github.ulysses4j.attention.internal.RowSegments;
import io.github.ulysses4j.attention.shape.HeadRange;
import io.github.ulysses4j.attention.shape.TokenRange;
import io.github.ulysses4j.attention.strategy.DevicePassContext;
import io.github.ulysses4j.attention.strategy.Exchange;
import io.github.ulysses4j.attention.strategy.HeadAllToAll;
import io.github.ulysses4j.attention.strategy.PassContext;
import io.github.ulysses4j.attention.strategy.RankGroup;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.internal.InternalCalls;
import io.github.ulysses4j.memory.Tensor;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * The communication of one call on a sharded cache. Queries go to every rank that has keys for
 * their heads, and new keys go to the owners of their pages. The partial results return to the
 * queries' ranks, and are merged there. Cached keys never move. With one stripe, this is Ulysses.
 */
public final class CacheStep implements AutoCloseable {
  private final Communicator world;
  private final CacheMesh mesh;
  private final AttentionShape shape;
  private final TokenLayout layout;
  private final int me;
  private final PassContext context;
  private final RankGroup group;
  private final HeadAllToAll queryHeads;
  private final Exchange outward;

  public CacheStep(Communicator world, LocalAttention kernel, CacheMesh mesh, TokenLayout layout) {
    this.world = world;
    this.mesh = mesh;
    this.shape = mesh.shape();
    this.layout = layout;
    me = world.rank();
    context = new DevicePassContext(world, kernel, null);
    group = RankGroup.allRanks(layout, me);
    queryHeads = new HeadAllToAll(group.queries(), mesh::queryHeads);
    outward = new Exchange(context, group);
  }

  /** Returns {@code [batch, new tokens, this rank's heads, dim]}, which {@link #exchange} fills. */
  public Tensor routeQueries(Tensor q) {
    return world.size() == 1 ? q : queryHeads.toHeads(outward, q, context);
  }

  /** Returns the new keys of each page that this rank owns, which {@link #exchange} fills. */
  public List<Page> routeKeys(Page shard, long cached, int pageTokens) {
    var senders = new TreeMap<TokenRange, Integer>(Comparator.comparingLong(TokenRange::start));
    for (int rank = 0; rank < world.size(); rank++) {
      for (TokenRange keys : cutAtPages(rank, cached, pageTokens)) {
        int stripe = mesh.stripeOfPage(keys.start() / pageTokens);
        for (int part = 0; part < mesh.groups() && rank == me && world.size() > 1; part++) {
          int owner = mesh.rankOf(part, stripe);
          for (Tensor rows : shard.tensors()) {
            outward.send(owner, keys.of(mesh.kvHeads(owner).of(rows)));
          }
        }
        if (stripe == mesh.stripeOf(me)) {
          senders.put(keys, rank);
        }
      }
    }
    Page all =
        world.size() == 1
            ? shard
            : allocateKeys(
                senders.keySet().stream().mapToLong(TokenRange::length).sum(), shard.latent());
    var pages = new ArrayList<Page>();
    long filled = 0;
    for (Map.Entry<TokenRange, Integer> sender : senders.entrySet()) {
      TokenRange keys = sender.getKey();
      if (world.size() > 1) {
        for (Tensor rows : all.part(filled, keys.length(), 0).tensors()) {
          outward.receive(sender.getValue(), rows);
        }
      }
      // Several ranks may send to one page.
      boolean continues = !pages.isEmpty() && keys.start() % pageTokens != 0;
      long before = continues ? pages.removeLast().tokens() : 0;
      pages.add(all.part(filled - before, before + keys.length(), keys.start() - before));
      filled += keys.length();
    }
    return pages;
  }

  private Page allocateKeys(long tokens, boolean latent) {
    int heads = mesh.kvHeads(me).count();
    Tensor k = context.allocate(shape.dtype(), shape.batch(), tokens, heads, shape.dim());
    return latent
        ? Page.latent(k, shape.valueDim(), null, null)
        : new Page(
            k, context.allocate(shape.dtype(), shape.batch(), tokens, heads, shape.valueDim()), 0);
  }

  /** Cuts a rank's new keys at page boundaries. Each range starts at its position in the cache. */
  private List<TokenRange> cutAtPages(int rank, long cached, int pageTokens) {
    var ranges = new ArrayList<TokenRange>();
    for (TokenLayout.Chunk chunk : layout.keys().chunks(rank)) {
      for (long done = 0; done < chunk.length(); done += ranges.getLast().length()) {
        long start = cached + chunk.start() + done;
        long length = Math.min(chunk.length() - done, pageTokens - start % pageTokens);
        ranges.add(new TokenRange(start, length, chunk.localStart() + done));
      }
    }
    return ranges;
  }

  /** Moves the queries and the new keys. It fails unless all ranks give the same purpose. */
  public void exchange(String purpose) {
    if (world.size() > 1) {
      InternalCalls.allToAll(world, purpose, outward.transfers()).await();
    }
  }

  /** Attends over this rank's pages, and gives each rank the results of its own queries. */
  public void attend(
      PagedAttention local,
      Tensor q,
      AttentionOptions options,
      RowSegments visible,
      long length,
      ForwardResult into) {
    if (layout.length() == 0) {
      return;
    }
    HeadRange heads = mesh.queryHeads(me);
    var queries =
        new Queries(
            q,
            mesh.stripeOf(me) == 0 ? options : options.withoutSinks(), // a sink counts once
            heads.first(),
            shape.heads() / shape.kvHeads(),
            visible);
    if (world.size() == 1) {
      local.forward(queries, length, into);
      return;
    }
    ForwardResult partial = allocateResult(layout.length(), heads.count());
    local.forward(queries, length, partial);
    ForwardResult merged = returnAndMerge(partial);
    into.out().copyFrom(merged.out());
    into.lse().copyFrom(merged.lse());
  }

  /** Each stripe's results are sent in f32, and merged in the order of the stripes. */
  private ForwardResult returnAndMerge(ForwardResult partial) {
    var byStripe = new ArrayList<ForwardResult>();
    for (int stripe = 0; stripe < mesh.stripes(); stripe++) {
      byStripe.add(allocateResult(layout.localLength(me), shape.heads()));
    }
    var back = new Exchange(context, group);
    queryHeads.toTokens(
        back,
        partial.out(),
        rank -> mesh.queryHeads(rank).of(byStripe.get(mesh.stripeOf(rank)).out()));
    queryHeads.toTokens(
        back,
        partial.lse(),
        rank -> mesh.queryHeads(rank).of(byStripe.get(mesh.stripeOf(rank)).lse()));
    back.startAllToAll().await();
    byStripe.stream().skip(1).forEach(byStripe.getFirst()::merge);
    return byStripe.getFirst();
  }

  private ForwardResult allocateResult(long tokens, int heads) {
    return ForwardResult.allocate(context, F32, shape.batch(), tokens, heads, shape.valueDim());
  }

  @Override
  public void close() {
    context.close();
  }
}
