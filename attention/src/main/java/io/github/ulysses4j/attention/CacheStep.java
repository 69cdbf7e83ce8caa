package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.TokenLayout.Chunk;
import io.github.ulysses4j.attention.internal.Page;
import io.github.ulysses4j.attention.internal.Queries;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.collectives.internal.Agreements;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * One call's traffic over a sharded cache. Queries go to every rank that has keys for their heads,
 * and new keys to the owners of their pages. The partial results come back, and are merged where
 * their queries came from. Cached keys never move, and with one stripe this is Ulysses.
 */
final class CacheStep implements AutoCloseable {
  private final Communicator world;
  private final CacheMesh mesh;
  private final AttentionShape shape;
  private final TokenLayout layout;
  private final int me;
  private final TensorArena scratch;
  private final Transfers outward = new Transfers();

  CacheStep(Communicator world, CacheMesh mesh, TokenLayout layout) {
    this.world = world;
    this.mesh = mesh;
    this.shape = mesh.shape();
    this.layout = layout;
    me = world.rank();
    scratch = TensorArena.on(world.device());
  }

  /** Returns all tokens of this rank's query heads, which {@link #exchange} then fills. */
  Tensor routeQueries(Tensor q) {
    if (world.size() == 1) {
      return q;
    }
    Tensor all = rows(shape.dtype(), layout.length(), mesh.queryHeads(me).count(), shape.dim());
    for (int rank = 0; rank < world.size(); rank++) {
      for (Chunk mine : layout.chunks(me)) {
        send(outward, rank, mine.inShard(mesh.queryHeads(rank).of(q), 1));
      }
      for (Chunk theirs : layout.chunks(rank)) {
        receive(outward, rank, theirs.inWhole(all, 1));
      }
    }
    return all;
  }

  /** Returns the new keys of each page that this rank owns, which {@link #exchange} then fills. */
  List<Page> routeKeys(Kv mine, long cached, int pageTokens) {
    var senders = new TreeMap<Chunk, Integer>(Comparator.comparingLong(Chunk::start));
    for (int rank = 0; rank < world.size(); rank++) {
      for (Chunk run : runsOf(rank, cached, pageTokens)) {
        int stripe = mesh.stripeOfPage(run.start() / pageTokens);
        for (int group = 0; group < mesh.groups() && rank == me && world.size() > 1; group++) {
          int owner = mesh.rankOf(group, stripe);
          send(outward, owner, run.inShard(mesh.kvHeads(owner).of(mine.k()), 1));
          send(outward, owner, run.inShard(mesh.kvHeads(owner).of(mine.v()), 1));
        }
        if (stripe == mesh.stripeOf(me)) {
          senders.put(run, rank);
        }
      }
    }
    Page all =
        world.size() == 1
            ? new Page(mine.k(), mine.v(), 0)
            : newKeys(senders.keySet().stream().mapToLong(Chunk::length).sum());
    var pages = new ArrayList<Page>();
    long filled = 0;
    for (Map.Entry<Chunk, Integer> sender : senders.entrySet()) {
      Chunk run = sender.getKey();
      if (world.size() > 1) {
        for (Tensor view : all.part(filled, run.length(), 0).tensors()) {
          receive(outward, sender.getValue(), view);
        }
      }
      // Several ranks may send to one page.
      boolean continues = !pages.isEmpty() && run.start() % pageTokens != 0;
      long before = continues ? pages.removeLast().tokens() : 0;
      pages.add(all.part(filled - before, before + run.length(), run.start() - before));
      filled += run.length();
    }
    return pages;
  }

  private Page newKeys(long tokens) {
    int heads = mesh.kvHeads(me).count();
    return new Page(
        rows(shape.dtype(), tokens, heads, shape.dim()),
        rows(shape.dtype(), tokens, heads, shape.valueDim()),
        0);
  }

  /** Cuts a rank's new keys at the edges of pages. Their starts are positions in the sequence. */
  private List<Chunk> runsOf(int rank, long cached, int pageTokens) {
    var runs = new ArrayList<Chunk>();
    for (Chunk chunk : layout.keys().chunks(rank)) {
      for (long done = 0; done < chunk.length(); done += runs.getLast().length()) {
        long start = cached + chunk.start() + done;
        long length = Math.min(chunk.length() - done, pageTokens - start % pageTokens);
        runs.add(new Chunk(start, length, chunk.localStart() + done));
      }
    }
    return runs;
  }

  /** Moves the queries and the new keys. The ranks must give the same purpose. */
  void exchange(String purpose) {
    if (world.size() > 1) {
      Agreements.RANKS.allToAll(world, purpose, outward).await();
    }
  }

  /** Attends over this rank's pages, and leaves each rank the results of its own queries. */
  void attend(
      PagedAttention local, Tensor q, AttentionOptions options, long length, AttentionOutput into) {
    if (layout.length() == 0) {
      return;
    }
    Heads heads = mesh.queryHeads(me);
    var queries =
        new Queries(
            q,
            mesh.stripeOf(me) == 0 ? options : options.withoutSinks(), // a sink counts once
            heads.first(),
            shape.heads(),
            shape.heads() / shape.kvHeads(),
            length);
    boolean direct = world.size() == 1 && into.out().dtype() == DType.F32;
    AttentionOutput partial = direct ? into : output(layout.length(), heads.count());
    local.forward(queries, partial);
    if (!direct) {
      AttentionOutput sum = world.size() == 1 ? partial : merged(partial);
      into.out().copyFrom(sum.out());
      into.lse().copyFrom(sum.lse());
    }
  }

  /** Results travel in f32, and are merged in the order of the stripes. */
  private AttentionOutput merged(AttentionOutput partial) {
    var terms = new ArrayList<AttentionOutput>();
    for (int stripe = 0; stripe < mesh.stripes(); stripe++) {
      terms.add(output(layout.localLength(me), shape.heads()));
    }
    var back = new Transfers();
    for (int rank = 0; rank < world.size(); rank++) {
      for (Chunk theirs : layout.chunks(rank)) {
        for (Tensor view : partial.tokens(theirs.start(), theirs.length()).tensors()) {
          send(back, rank, view);
        }
      }
      AttentionOutput term = terms.get(mesh.stripeOf(rank)).heads(mesh.queryHeads(rank));
      for (Chunk mine : layout.chunks(me)) {
        for (Tensor view : term.tokens(mine.localStart(), mine.length()).tensors()) {
          receive(back, rank, view);
        }
      }
    }
    world.allToAll(back).await();
    terms.stream().skip(1).forEach(terms.getFirst()::merge);
    return terms.getFirst();
  }

  private Tensor rows(DType dtype, long tokens, int heads, int dim) {
    return scratch.allocate(dtype, shape.batch(), tokens, heads, dim);
  }

  private AttentionOutput output(long tokens, int heads) {
    return AttentionOutput.allocate(
        scratch::allocate, DType.F32, shape.batch(), tokens, heads, shape.valueDim());
  }

  /** Both ends leave out an empty view. One with three axes is an lse, which is metered apart. */
  private static void send(Transfers transfers, int rank, Tensor view) {
    if (view.elementCount() > 0) {
      var _ = view.axes() == 4 ? transfers.send(rank, view) : transfers.sendAuxiliary(rank, view);
    }
  }

  private static void receive(Transfers transfers, int rank, Tensor view) {
    if (view.elementCount() > 0) {
      transfers.receive(rank, view);
    }
  }

  @Override
  public void close() {
    scratch.close();
  }
}
