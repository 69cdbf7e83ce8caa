package io.github.ulysses4j.transformer.train;

import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.data.Place;
import io.github.ulysses4j.transformer.data.RowFormat;
import io.github.ulysses4j.transformer.data.RowStream;
import io.github.ulysses4j.transformer.data.Tokenizer;
import io.github.ulysses4j.transformer.files.StoredWeights;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.Parameter;
import io.github.ulysses4j.transformer.model.Unit;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Comparator;
import java.util.List;

/**
 * Tells whether a checkpoint that does not list its tokenizer's files has lost them, or was trained
 * on bytes. AdamW's second moments show which rows of the embedding had gradients, and on bytes
 * those are the rows of the bytes in the data.
 *
 * <p>A tied head gives every row some gradient. Measured, the rows of other tokens have about 1% of
 * the moments after training on bytes, and 27% if the weights first knew a tokenizer. After
 * training with a tokenizer they have over 80%. The place in the data only lowers the limit: it is
 * the same under any tokenizer within the first text, and a resumed run may have changed its step's
 * size.
 */
final class LostTokenizerCheck {
  private static final double UNTIED_LIMIT = 0.01;
  private static final double TIED_LIMIT = 0.75;
  private static final double TIED_LIMIT_AT_ANOTHER_PLACE = 0.33;
  private static final Comparator<Place> READING_ORDER =
      Comparator.comparingLong(Place::epoch)
          .thenComparingInt(Place::turn)
          .thenComparingLong(Place::offset)
          .thenComparingLong(Place::within)
          .thenComparingInt(Place::used);

  private LostTokenizerCheck() {}

  /**
   * Reads the data again up to the checkpoint's place, and refuses if the moments do not suit it.
   */
  static void run(Origin origin, List<Path> data, Tokenizer bytes) {
    SavedState state = origin.resumed().orElseThrow();
    Recipe recipe = state.recipe();
    var format = new RowFormat(bytes, recipe.seq(), !state.hasFirstRules());
    var seen = new BitSet();
    boolean isAtItsPlace;
    try (RowStream rows = RowStream.open(data, format, recipe.shuffleSeed())) {
      Place start = rows.place();
      Place end = rows.seek(state.place(), state.dataFingerprint()) ? rows.place() : state.place();
      var _ = rows.seek(start, rows.fingerprint(start));
      long count = 0;
      for (; READING_ORDER.compare(rows.place(), end) < 0; count++) {
        Arrays.stream(rows.next().ids()).forEach(seen::set);
      }
      isAtItsPlace =
          READING_ORDER.compare(rows.place(), end) == 0
              && count
                  == state.step() * recipe.accumulate() * state.dataParallel() * recipe.batch();
    }
    boolean isTied = origin.model().config().has(ModelConfig.Feature.TIED_EMBEDDINGS);
    double limit = !isTied ? UNTIED_LIMIT : isAtItsPlace ? TIED_LIMIT : TIED_LIMIT_AT_ANOTHER_PLACE;
    Refusal.require(
        shareOfOtherTokens(origin, seen) <= limit,
        "%s has no tokenizer.json, but its optimizer's state shows that it was trained on other tokens"
            + " than the text's bytes. Restore the tokenizer's files from the source model.",
        origin.manifest().orElseThrow().folder());
  }

  private static double shareOfOtherTokens(Origin origin, BitSet seen) {
    ModelConfig config = origin.model().config();
    Parameter embedding = Unit.ends(config).getFirst().parameters().getFirst();
    float[] row = new float[config.hidden()];
    double others = 0;
    double all = 0;
    try (var squares = StoredWeights.open(origin.filesOf(AdamW.Part.SQUARE), config)) {
      for (int id = 0; id < config.vocabulary(); id++) {
        squares.read(embedding, (long) id * row.length, Tensor.wrap(row, row.length));
        for (float square : row) {
          all += square;
          others += seen.get(id) ? 0 : square;
        }
      }
    }
    return all == 0 ? 0 : others / all;
  }
}
