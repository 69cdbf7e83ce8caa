package io.github.ulysses4j.transformer.checkpoint;

import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.data.DataPosition;
import io.github.ulysses4j.transformer.data.PackedRow;
import io.github.ulysses4j.transformer.data.PackingOptions;
import io.github.ulysses4j.transformer.data.RowStream;
import io.github.ulysses4j.transformer.files.EmbeddingMoments;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import io.github.ulysses4j.transformer.train.AdamW;
import io.github.ulysses4j.transformer.train.TrainingRecipe;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;

/**
 * An older checkpoint does not list its tokenizer's files. If it has none, this check tells whether
 * they were lost or the model was trained on bytes. AdamW's second moments show which rows of the
 * embedding had gradients, and on bytes those are mainly the rows of the bytes in the data.
 *
 * <p>Other rows can have moments too: the data may have been edited, and a tied head gives a
 * gradient to whatever the model predicts. So a run also passes if the rows of the data's bytes
 * outrank those of the other bytes, and ids above 255 do not look like a tokenizer's.
 */
public final class LostTokenizerCheck {
  private static final int BYTES = 256;

  /** Other rows' allowed share of the moments. An untied row's token must be in the data. */
  private static final double UNTIED_SHARE = 0.01;

  /** The same limit for a tied embedding, whose rows also get gradients as the head. */
  private static final double TIED_SHARE = 0.33;

  /** Measured: ids above 255 have up to 0.29 when a tokenizer's model is fine-tuned on bytes. */
  private static final double TIED_SHARE_ABOVE_BYTES = 0.75;

  /** Measured: {@link #rankOfBytes} is over 0.97 for a run on bytes, else below 0.65. */
  private static final double MIN_RANK = 0.9;

  /** The tokens read before the first comparison. The count doubles for each later one. */
  private static final long FIRST_TOKENS = 1024;

  private static final Comparator<DataPosition> READING_ORDER =
      Comparator.comparingLong(DataPosition::epoch)
          .thenComparingInt(DataPosition::orderIndex)
          .thenComparingLong(DataPosition::offset)
          .thenComparingLong(DataPosition::textOffset)
          .thenComparingInt(DataPosition::tokensUsed);

  private final boolean isTied;

  /** The sum of each embedding row's second moments. */
  private final double[] moments;

  private final boolean[] seen;

  /** How often each byte was a target. */
  private final long[] targets = new long[BYTES];

  private LostTokenizerCheck(StartingPoint origin) {
    ModelConfig config = origin.model().config();
    isTied = config.has(ModelConfig.Feature.TIED_EMBEDDINGS);
    moments = EmbeddingMoments.read(origin.filesOf(AdamW.Part.SQUARE), config);
    seen = new boolean[moments.length];
  }

  /**
   * Reads the data from its start until its bytes explain the moments. Refuses the run if they do
   * not by the checkpoint's position, or by the end of the first epoch.
   */
  public static void run(StartingPoint origin, List<Path> data, Tokenizer bytes) {
    CheckpointState state = origin.resumed().orElseThrow();
    TrainingRecipe recipe = state.recipe();
    var check = new LostTokenizerCheck(origin);
    var format = new PackingOptions(bytes, recipe.seq(), !state.usesDataRulesV1());
    try (RowStream rows = RowStream.open(data, format, recipe.shuffleSeed())) {
      DataPosition start = rows.position();
      DataPosition end =
          rows.seek(state.position(), state.dataFingerprint()) ? rows.position() : state.position();
      var _ = rows.seek(start, rows.fingerprint(start));
      long tokens = 0;
      long nextComparison = FIRST_TOKENS;
      while (rows.position().epoch() == 0 && READING_ORDER.compare(rows.position(), end) < 0) {
        check.count(rows.next());
        tokens += recipe.seq();
        if (tokens >= nextComparison) {
          if (check.explainsMoments()) {
            return;
          }
          nextComparison = 2 * tokens;
        }
      }
    }
    Refusal.require(
        check.explainsMoments(),
        "%s has no tokenizer.json, but its optimizer's state shows that it was trained on other tokens"
            + " than the text's bytes. Restore the tokenizer's files from the source model.",
        origin.manifest().orElseThrow().folder());
  }

  private void count(PackedRow row) {
    for (int id : row.ids()) {
      seen[id] = true;
    }
    for (int target : row.targets()) {
      if (target >= 0 && target < BYTES) {
        targets[target]++;
      }
    }
  }

  private boolean explainsMoments() {
    double all = Arrays.stream(moments).sum();
    double[] otherBytes = unseenMoments(0, Math.min(BYTES, moments.length));
    double[] otherIds = unseenMoments(BYTES, moments.length);
    double aboveBytes = Arrays.stream(otherIds).sum();
    double others = Arrays.stream(otherBytes).sum() + aboveBytes;
    boolean idsSuitBytes =
        isTied
            ? aboveBytes <= all * TIED_SHARE_ABOVE_BYTES || areInFewRows(otherIds)
            : aboveBytes <= all * UNTIED_SHARE;
    return others <= all * (isTied ? TIED_SHARE : UNTIED_SHARE)
        || (idsSuitBytes && rankOfBytes(otherBytes) >= MIN_RANK);
  }

  /** A model that keeps predicting a few wrong ids has most moments there; a tokenizer has not. */
  private static boolean areInFewRows(double[] rows) {
    double largestFour = Arrays.stream(rows).sorted().skip(Math.max(0, rows.length - 4)).sum();
    return largestFour >= 0.9 * Arrays.stream(rows).sum();
  }

  private double[] unseenMoments(int from, int to) {
    return IntStream.range(from, to)
        .filter(id -> !seen[id])
        .mapToDouble(id -> moments[id])
        .toArray();
  }

  /**
   * Returns the chance that a random target's row has larger moments than a random other byte's.
   */
  private double rankOfBytes(double[] otherBytes) {
    double wins = 0;
    for (int id = 0; id < Math.min(BYTES, moments.length); id++) {
      double own = moments[id];
      wins += (double) targets[id] * Arrays.stream(otherBytes).filter(other -> other < own).count();
    }
    return wins == 0 ? 0 : wins / Arrays.stream(targets).sum() / otherBytes.length;
  }
}
