/**
 * Attention of a few queries over the pages of a KV cache, on the CPU. Start with {@link
 * FlashDecoder}. {@link CallDecoder} runs ordinary calls on it, and {@link Int8Coder} quantizes the
 * pages of an int8 cache. Nothing here is API.
 */
@NullMarked
package io.github.ulysses4j.attention.cpu.decode;

import org.jspecify.annotations.NullMarked;
