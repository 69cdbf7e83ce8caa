package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.cli.attend.ShardedFile.Shard;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.Tensor;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Attention's results for one rank's tokens. The tensors are borrowed.
 *
 * @param gradients null without a backward pass
 */
public record ResultShard(Tensor out, Tensor lse, @Nullable Gradients gradients) {
  static final Set<String> NAMES = Set.of("out", "lse", "dq", "dk", "dv", "dsinks", "dbias");

  /** Returns the tensors by their names in the output. */
  Map<String, Tensor> byName() {
    var all = new HashMap<>(Map.of("out", out, "lse", lse));
    if (gradients != null) {
      all.putAll(Map.of("dq", gradients.dq(), "dk", gradients.dk(), "dv", gradients.dv()));
      gradients.dsinks().ifPresent(dsinks -> all.put("dsinks", dsinks));
      gradients.dbias().ifPresent(dbias -> all.put("dbias", dbias));
    }
    return all;
  }

  /** Returns this rank's shard of each result, with the file's axis order. Every rank calls it. */
  Map<String, Shard> shards(FileLayout file, TokenLayout layout, Communicator world) {
    var shards = new HashMap<String, Shard>();
    Tensor lseInFile = file.dropBatch(lse);
    shards.put("lse", new Shard(lseInFile, lseInFile.axes() - 1, layout));
    shards.put("out", rows(out, file, layout));
    if (gradients != null) {
      shards.put("dq", rows(gradients.dq(), file, layout));
      shards.put("dk", rows(gradients.dk(), file, layout.keys()));
      shards.put("dv", rows(gradients.dv(), file, layout.keys()));
      gradients.dsinks().ifPresent(dsinks -> shards.put("dsinks", summed(dsinks, world)));
      gradients.dbias().ifPresent(dbias -> shards.put("dbias", summed(dbias, world)));
    }
    return shards;
  }

  private static Shard rows(Tensor rows, FileLayout file, TokenLayout layout) {
    return new Shard(file.toFile(rows), file.sequenceAxis(), layout);
  }

  /** Sums the gradient of a weight that all ranks hold, since each has only its own share. */
  private static Shard summed(Tensor share, Communicator world) {
    world.allReduce(share).await();
    var rows = TokenLayout.contiguous(share.size(0), world.size());
    TokenLayout.Chunk mine = rows.chunks(world.rank()).getFirst();
    return new Shard(share.slice(0, mine.start(), mine.length()), 0, rows);
  }
}
