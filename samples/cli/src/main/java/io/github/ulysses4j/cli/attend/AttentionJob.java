package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.Refusal;
import java.util.Arrays;
import java.util.List;
import java.util.StringJoiner;
import org.jspecify.annotations.Nullable;

/**
 * One whole attention problem, before it is sharded across ranks.
 *
 * @param maskNames the masks among the options that came from a file, apart from a block mask
 * @param backward whether there is a dout, and so a backward pass
 * @param dlse the gradient of the whole lse, f32 {@code [batch, heads, queries]} on the host, if
 *     any
 * @param fileLayout the order of the axes in the output file
 */
public record AttentionJob(
    AttentionShape shape,
    long queries,
    long keys,
    AttentionOptions options,
    List<String> maskNames,
    InputSource inputs,
    boolean backward,
    @Nullable Tensor dlse,
    FileLayout fileLayout) {

  public AttentionJob {
    shape = backward ? shape : shape.withoutBackward();
  }

  /** Returns the tensors that each rank holds a shard of. */
  List<InputRole> roles() {
    return backward
        ? List.of(InputRole.Q, InputRole.K, InputRole.V, InputRole.DOUT)
        : List.of(InputRole.Q, InputRole.K, InputRole.V);
  }

  TokenLayout layoutFor(Scheme scheme, int ranks) {
    return Refusal.blaming("--seq", () -> scheme.layout(queries, ranks).withKeyLength(keys));
  }

  /** Returns how one input's tokens are sharded, given the queries' layout. */
  static TokenLayout layoutOf(InputRole role, TokenLayout layout) {
    return isKeySide(role) ? layout.keys() : layout;
  }

  /** Returns the shape of a whole tensor, {@code [batch, seq, heads, dim]}. */
  long[] wholeShape(InputRole role) {
    return shapeOf(role, isKeySide(role) ? keys : queries);
  }

  long[] shardShape(InputRole role, TokenLayout layout, int rank) {
    return shapeOf(role, layoutOf(role, layout).localLength(rank));
  }

  /** Returns a tensor's size in bytes, as a double because it may overflow a {@code long}. */
  double bytesOf(long[] sizes) {
    return Arrays.stream(sizes).asDoubleStream().reduce(shape.dtype().byteSize(), (a, b) -> a * b);
  }

  /** Returns the masks in words, such as {@code causal, window 1023,0}. */
  public String mask() {
    var parts = new StringJoiner(", ").setEmptyValue("none");
    if (options.isCausal()) {
      parts.add("causal");
    }
    if (options.windowLeft() != AttentionOptions.UNBOUNDED
        || options.windowRight() != AttentionOptions.UNBOUNDED) {
      parts.add("window " + options.windowLeft() + "," + options.windowRight());
    }
    maskNames.forEach(parts::add);
    if (options.blockMask().isPresent()) {
      parts.add("blocks of " + options.blockSize());
    }
    return parts.toString();
  }

  private long[] shapeOf(InputRole role, long tokens) {
    int heads = isKeySide(role) ? shape.kvHeads() : shape.heads();
    int dim = role == InputRole.Q || role == InputRole.K ? shape.dim() : shape.valueDim();
    return new long[] {shape.batch(), tokens, heads, dim};
  }

  private static boolean isKeySide(InputRole role) {
    return role == InputRole.K || role == InputRole.V;
  }
}
