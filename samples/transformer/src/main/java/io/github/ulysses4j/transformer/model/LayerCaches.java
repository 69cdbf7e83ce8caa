package io.github.ulysses4j.transformer.model;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.KvCache;
import io.github.ulysses4j.attention.KvCacheOptions;
import io.github.ulysses4j.collectives.Communicator;
import java.util.List;

/** A rank's KV cache for each layer. They start empty, and whoever opens them closes them. */
public final class LayerCaches implements AutoCloseable {
  private final List<KvCache> caches;

  /** Gives each layer's cache its window. */
  public LayerCaches(
      Communicator world, ModelConfig config, PassOptions passOptions, KvCacheOptions storage) {
    caches =
        config.windows().stream()
            .map(window -> passOptions.options(window, Long.MAX_VALUE, AttentionOptions.causal()))
            .map(mask -> KvCache.open(world, passOptions.attentionShape(config, 1), mask, storage))
            .toList();
  }

  KvCache of(int layer) {
    return caches.get(layer);
  }

  /** Gets the kernels ready for a sequence of this length. */
  public void prepare(long length) {
    caches.forEach(cache -> cache.prepare(length));
  }

  /** Returns the length of the sequence so far. */
  public long length() {
    return caches.getFirst().length();
  }

  /** Starts a new sequence. */
  public void clear() {
    caches.forEach(cache -> cache.truncate(0));
  }

  /** Returns the bytes of this rank's pages. */
  public long bytes() {
    return caches.stream().mapToLong(KvCache::bytes).sum();
  }

  /** Returns a bound on any rank's {@link #bytes} up to a length, given the chunk size. */
  public double bytesFor(long length, long chunk) {
    return caches.stream().mapToDouble(cache -> (double) cache.bytesFor(length, chunk)).sum();
  }

  /** Returns how much of {@link #bytesFor} spills, if a layer keeps {@code resident} bytes. */
  public double spilledBytesFor(long length, long chunk, long resident) {
    long page = caches.getFirst().bytesFor(1, 1);
    double kept = (double) (resident - resident % page);
    return caches.stream()
        .mapToDouble(cache -> Math.max(0, (double) cache.bytesFor(length, chunk) - kept))
        .sum();
  }

  /** Returns a bound on the temporary memory of one layer's attention. */
  public double scratchBytes(long length, long chunk) {
    return (double) caches.getFirst().scratchBytes(length, chunk);
  }

  @Override
  public void close() {
    caches.forEach(KvCache::close);
  }
}
