package io.github.ulysses4j.transformer.data;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.TokenLayout;
import java.util.Arrays;
import java.util.List;
import java.util.function.Function;

/** One rank's shard of the rows of one pass, flattened to {@code [batch * seq / ranks]}. */
public record MicroBatch(List<PackedRow> rows, TokenLayout layout, int rank) {
  public int[] ids() {
    return shard(PackedRow::ids);
  }

  /** Returns the targets, which were shifted before the rows were sharded. */
  public int[] targets() {
    return shard(PackedRow::targets);
  }

  /** Returns each token's position within its document. */
  public int[] positions() {
    return shard(PackedRow::positions);
  }

  /** Returns how many of this rank's tokens have a target. */
  public long labelCount() {
    return Arrays.stream(targets()).filter(target -> target != PackedRow.IGNORED).count();
  }

  /** Returns the causal mask that keeps the rows' documents apart. */
  public AttentionOptions mask() {
    long[][] boundaries = rows.stream().map(PackedRow::boundaries).toArray(long[][]::new);
    AttentionOptions causal = AttentionOptions.causal();
    return rows.stream().anyMatch(PackedRow::hasSeveralDocuments)
        ? causal.withDocumentsPerRow(boundaries)
        : causal;
  }

  private int[] shard(Function<PackedRow, int[]> field) {
    int length = (int) layout.localLength(rank);
    int[] mine = new int[rows.size() * length];
    for (int row = 0; row < rows.size(); row++) {
      for (TokenLayout.Chunk chunk : layout.chunks(rank)) {
        System.arraycopy(
            field.apply(rows.get(row)),
            (int) chunk.start(),
            mine,
            row * length + (int) chunk.localStart(),
            (int) chunk.length());
      }
    }
    return mine;
  }
}
