package io.github.ulysses4j.transformer.files;

import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.Parameter;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;

/** AdamW's second moments of a checkpoint's embedding, which show the tokens that were trained. */
public final class EmbeddingMoments {
  /** Measured share of ids above 255: over 0.94 with a usual tokenizer, under 0.3 with bytes. */
  private static final double MAX_ABOVE_BYTES = 0.9;

  private EmbeddingMoments() {}

  /** Returns, for each token, the sum of the moments in its row of the embedding. */
  public static double[] read(List<Path> squareFiles, ModelConfig config) {
    double[] moments = new double[config.vocabulary()];
    Parameter embedding =
        ParameterGroup.embeddingAndHead(config).getFirst().parameters().getFirst();
    float[] row = new float[config.hidden()];
    try (var squares = StoredWeights.open(squareFiles, config)) {
      for (int id = 0; id < moments.length; id++) {
        squares.read(embedding, (long) id * row.length, Tensor.wrap(row, row.length));
        for (float square : row) {
          moments[id] += square;
        }
      }
    }
    return moments;
  }

  /** Returns whether the checkpoint of these weights was trained almost only on ids above 255. */
  static boolean ruleOutBytes(List<Path> weightFiles, ModelConfig config) {
    List<Path> squareFiles =
        weightFiles.stream()
            .map(it -> it.resolveSibling(squaresOf(String.valueOf(it.getFileName()))))
            .toList();
    try {
      double[] moments = read(squareFiles, config);
      return Arrays.stream(moments).skip(256).sum()
          > MAX_ABOVE_BYTES * Arrays.stream(moments).sum();
    } catch (Refusal _) {
      return false; // a model can be used without its optimizer's state
    }
  }

  private static String squaresOf(String weightFile) {
    return "training/squares-" + weightFile.substring(weightFile.indexOf('-') + 1);
  }
}
