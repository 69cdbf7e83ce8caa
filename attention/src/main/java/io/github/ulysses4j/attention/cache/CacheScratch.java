package io.github.ulysses4j.attention.cache;

import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.internal.DecodeCalls;
import io.github.ulysses4j.attention.internal.MergingAttention;
import io.github.ulysses4j.attention.internal.PageKernel;
import io.github.ulysses4j.memory.MemoryPool;

/** Bounds the pool memory of one {@link CacheStep}, beside the pages. */
public record CacheScratch(
    CacheMesh mesh, PageShape pages, int pageTokens, PageKernel kernel, LocalAttention flash) {
  public long bytes(long length, long chunk) {
    AttentionShape shape = mesh.shape();
    long queries = Math.min(length, chunk);
    double heads = (double) shape.heads() / mesh.groups();
    // A kernel that merges takes a partial result only for the calls that it decodes.
    long partial =
        flash instanceof MergingAttention ? Math.min(queries, DecodeCalls.MOST_QUERIES) : queries;
    double bytes = output(queries, heads) + output(partial, heads);

    long ownPages = Math.ceilDiv(1 + Math.ceilDiv(queries, pageTokens), mesh.stripes());
    long arriving = (long) Math.min((double) queries, (double) ownPages * pageTokens);
    if (mesh.ranks() > 1) {
      bytes += (double) MemoryPool.blockSize((long) mesh.ranks() * Long.BYTES); // sinks' digests
      bytes += block(queries, heads * shape.dim() * shape.dtype().byteSize()); // queries
      bytes += (double) pages.unquantized().bytes(arriving); // new keys and values
      // Each stripe's result for this rank's queries.
      bytes += mesh.stripes() * output(Math.ceilDiv(queries, mesh.ranks()) + 1, shape.heads());
    }
    long run = Math.max(Math.max(PagedAttention.RUN_TOKENS, queries), pageTokens);
    run = (long) Math.min((double) run, 2.0 * (double) length);
    bytes += (double) pages.unquantized().bytes(run); // pages gathered for one kernel call
    if (pages.int8()) {
      bytes += (double) pages.bytes(pageTokens); // a GPU's copy of a spilled page
    }
    return (long) (bytes + kernel.scratchBytes(shape, Math.ceilDiv(length, pageTokens)));
  }

  private double output(long tokens, double heads) {
    return block(tokens, heads * mesh.shape().valueDim() * Float.BYTES)
        + block(tokens, heads * Float.BYTES);
  }

  private double block(long tokens, double tokenBytes) {
    return (double)
        MemoryPool.blockSize((long) ((double) mesh.shape().batch() * (double) tokens * tokenBytes));
  }
}
