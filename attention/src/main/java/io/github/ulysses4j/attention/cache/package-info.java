/**
 * The paged KV cache for inference. {@link io.github.ulysses4j.attention.cache.CacheMesh} says
 * which rank holds which pages, {@link io.github.ulysses4j.attention.cache.CacheStep} moves one
 * call's tokens between the ranks, and {@link io.github.ulysses4j.attention.cache.PagedAttention}
 * attends over one rank's pages.
 */
@NullMarked
package io.github.ulysses4j.attention.cache;

import org.jspecify.annotations.NullMarked;
