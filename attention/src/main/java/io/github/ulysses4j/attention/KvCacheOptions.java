package io.github.ulysses4j.attention;

import io.github.ulysses4j.attention.shape.Checks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** How a {@link KvCache} stores its pages. Immutable; any thread may use it. */
public final class KvCacheOptions {
  private static final KvCacheOptions DEFAULTS = new KvCacheOptions(256, false, false, null, 0);

  /**
   * An int8 page stores 8 bytes for each channel. In a shorter page that would cancel the saving.
   */
  private static final int SHORTEST_INT8_PAGE = 256;

  private final int pageTokens;
  final boolean int8;
  final boolean latent;
  final @Nullable Device spill;
  final long residentBytes;

  private KvCacheOptions(
      int pageTokens, boolean int8, boolean latent, @Nullable Device spill, long residentBytes) {
    this.pageTokens = pageTokens;
    this.int8 = int8;
    this.latent = latent;
    this.spill = spill;
    this.residentBytes = residentBytes;
  }

  /** Returns pages of 256 tokens, in the layer's own type, all on the rank's device. */
  public static KvCacheOptions defaults() {
    return DEFAULTS;
  }

  /** Sets the tokens of a page. Small pages waste less memory, and large ones are read faster. */
  public KvCacheOptions withPageTokens(int tokens) {
    Checks.require(tokens >= 1, "A page has %d tokens, but it must have 1 or more.", tokens);
    return new KvCacheOptions(tokens, int8, latent, spill, residentBytes);
  }

  /**
   * Quantizes keys and values to int8. Each token has a scale, and each channel of a page a range
   * of its own, so outlier tokens and outlier channels do not cost the others their precision.
   * Pages then have at least 256 tokens, and from a head dim of 32 take at most 55% of the bytes of
   * bf16.
   */
  public KvCacheOptions withInt8() {
    return new KvCacheOptions(pageTokens, true, latent, spill, residentBytes);
  }

  /**
   * Stores and sends only the keys, for latent attention, in which the values are the keys' first
   * channels. Each call must then pass the view {@code k.slice(3, 0, valueDim)} as v.
   */
  public KvCacheOptions withValuesInKeys() {
    return new KvCacheOptions(pageTokens, int8, true, spill, residentBytes);
  }

  /**
   * Keeps at most this many bytes of pages on the rank's device, and the rest in a host device's
   * pool: {@link CudaDevice#pinned}, which a GPU decodes from in place, {@link Device#cpu} or
   * {@link Device#openFiles}. The caller keeps that device open.
   */
  public KvCacheOptions withSpill(Device host, long residentBytes) {
    Checks.require(
        !(Objects.requireNonNull(host, "host") instanceof CudaDevice),
        "Pages cannot spill to %s, which is a GPU. Pass its pinned() device.",
        host);
    Checks.require(
        residentBytes >= 0,
        "The resident size is %d bytes, but it cannot be negative. Give 0 to spill every page.",
        residentBytes);
    return new KvCacheOptions(pageTokens, int8, latent, host, residentBytes);
  }

  int pageTokens() {
    return int8 ? Math.max(pageTokens, SHORTEST_INT8_PAGE) : pageTokens;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof KvCacheOptions that
        && pageTokens == that.pageTokens
        && int8 == that.int8
        && latent == that.latent
        && spill == that.spill
        && residentBytes == that.residentBytes;
  }

  @Override
  public int hashCode() {
    return Objects.hash(pageTokens, int8, latent, spill, residentBytes);
  }

  @Override
  public String toString() {
    return pages() + (spill == null ? "" : ", spilled past " + residentBytes + " bytes");
  }

  /** Describes what all ranks must agree on. */
  String pages() {
    return "%spages of %s tokens%s"
        .formatted(int8 ? "int8 " : "", pageTokens(), latent ? " with the values in the keys" : "");
  }
}
