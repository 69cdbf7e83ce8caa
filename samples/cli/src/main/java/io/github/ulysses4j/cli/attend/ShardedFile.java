package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Safetensors.TensorInfo;
import io.github.ulysses4j.memory.Tensor;
import java.io.IOException;
import java.io.Serializable;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.LongStream;

/**
 * Writes tensors that are sharded across ranks as one safetensors file. The leader requests a small
 * piece at a time, so no rank holds a whole tensor, and only the leader needs access to the folder.
 */
public final class ShardedFile {
  private final RankContext context;
  private final Map<String, Shard> shards;

  /** One rank's part of a tensor that {@code layout} shards along {@code axis}. */
  public record Shard(Tensor part, int axis, TokenLayout layout) {
    long[] wholeShape() {
      long[] shape = part.shape();
      shape[axis] = layout.length();
      return shape;
    }
  }

  @SuppressWarnings("ArrayRecordComponent") // never compared
  private record Request(String name, long[] start, long[] shape) implements Serializable {}

  public ShardedFile(RankContext context, Map<String, Shard> shards) {
    this.context = context;
    this.shards = shards;
  }

  /** Every rank calls it. Ranks other than the leader may return before the file exists. */
  public void write(Path path) throws IOException {
    if (context.isLeader()) {
      var wholes = new HashMap<String, TensorInfo>();
      shards.forEach(
          (name, shard) ->
              wholes.put(name, TensorInfo.of(shard.part().dtype(), shard.wholeShape())));
      Safetensors.write(path, wholes, Map.of(), this::fetch);
      return;
    }
    long left = shards.values().stream().mapToLong(shard -> elementCount(shard.wholeShape())).sum();
    while (left > 0) {
      Request request = context.receive(Request.class);
      context.world().allToAll(sends(request)).await();
      left -= elementCount(request.shape());
    }
  }

  private static long elementCount(long[] shape) {
    return LongStream.of(shape).reduce(1, Math::multiplyExact);
  }

  private void fetch(String name, long[] start, Tensor piece) {
    Request request =
        context.broadcast(Request.class, () -> new Request(name, start, piece.shape()));
    Shard shard = shardOf(request);
    Transfers transfers = sends(request);
    for (int rank = 0; rank < context.world().size(); rank++) {
      for (TokenLayout.Chunk chunk : within(request, rank)) {
        long offset = chunk.start() - start[shard.axis()];
        transfers.receive(rank, piece.slice(shard.axis(), offset, chunk.length()));
      }
    }
    context.world().allToAll(transfers).await();
  }

  private Transfers sends(Request request) {
    Shard shard = shardOf(request);
    Tensor rows = shard.part();
    for (int axis = 0; axis < rows.axes(); axis++) {
      if (axis != shard.axis()) {
        rows = rows.slice(axis, request.start()[axis], request.shape()[axis]);
      }
    }
    var transfers = new Transfers();
    for (TokenLayout.Chunk chunk : within(request, context.world().rank())) {
      transfers.send(0, rows.slice(shard.axis(), chunk.localStart(), chunk.length()));
    }
    return transfers;
  }

  /** Returns the intersections of a rank's chunks with the requested piece. */
  private List<TokenLayout.Chunk> within(Request request, int rank) {
    Shard shard = shardOf(request);
    long first = request.start()[shard.axis()];
    long end = first + request.shape()[shard.axis()];
    var parts = new ArrayList<TokenLayout.Chunk>();
    for (TokenLayout.Chunk chunk : shard.layout().chunks(rank)) {
      long start = Math.max(first, chunk.start());
      long length = Math.min(end, chunk.start() + chunk.length()) - start;
      if (length > 0) {
        parts.add(new TokenLayout.Chunk(start, length, chunk.localStart() + start - chunk.start()));
      }
    }
    return parts;
  }

  private Shard shardOf(Request request) {
    return Objects.requireNonNull(shards.get(request.name()));
  }
}
