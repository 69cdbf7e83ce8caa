package io.github.ulysses4j.attention.internal;

import io.github.ulysses4j.memory.Tensor;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Keys and values at consecutive positions, each {@code [batch, tokens, kvHeads, dim]}.
 *
 * @param scales for u8 tensors that hold signed bytes, what to multiply them by: f32 {@code [2,
 *     batch, kvHeads, tokens]}, those of k and then those of v
 * @param start the position of the first token
 */
public record Page(Tensor k, Tensor v, @Nullable Tensor scales, long start) {
  public long tokens() {
    return k.size(1);
  }

  public long end() {
    return start + tokens();
  }

  /** Returns the part that lies between two positions, which may be empty. */
  public Page within(long from, long to) {
    long first = Math.clamp(from, start, end());
    long count = Math.clamp(to, first, end()) - first;
    return count == tokens() ? this : part(first - start, count, first);
  }

  /** Returns some tokens by their index, as those from another position on. */
  public Page part(long index, long count, long position) {
    return new Page(
        k.slice(1, index, count),
        v.slice(1, index, count),
        scales == null ? null : scales.slice(3, index, count),
        position);
  }

  public List<Tensor> tensors() {
    return scales == null ? List.of(k, v) : List.of(k, v, scales);
  }
}
