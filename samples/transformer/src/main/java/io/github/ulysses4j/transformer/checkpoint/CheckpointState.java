package io.github.ulysses4j.transformer.checkpoint;

import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.transformer.JsonObject;
import io.github.ulysses4j.transformer.data.DataPosition;
import io.github.ulysses4j.transformer.data.RowStream;
import io.github.ulysses4j.transformer.train.TrainingRecipe;
import java.util.Map;
import java.util.TreeMap;

/**
 * What a checkpoint stores besides its tensors.
 *
 * @param step how many updates the weights have had
 * @param dataParallel the number of data groups in the run that wrote it
 * @param dataFingerprint a checksum that detects other data at the stored position
 * @param usesDataRulesV1 whether the run began under version 1 of the data rules, which split
 *     labelled samples, apply no masks, and use {@code tokenizer.json} as it is
 */
public record CheckpointState(
    long step,
    TrainingRecipe recipe,
    int dataParallel,
    DataPosition position,
    long dataFingerprint,
    boolean usesDataRulesV1) {

  static CheckpointState of(JsonObject json) {
    JsonObject adam = json.object("optimizer");
    JsonObject at = json.object("place");
    String dtype = json.text("dtype");
    json.check(dtype.matches("f32|bf16"), "dtype", "it must be f32 or bf16");
    int dataParallel = small(json, "dataParallel", 1);
    int batch = small(json, "batch", 1);
    var recipe =
        new TrainingRecipe(
            json.list("data").stream()
                .map(path -> json.path("data", String.valueOf(path)))
                .toList(),
            json.flag("shuffle", false),
            json.integer("seed", Long.MIN_VALUE, Long.MAX_VALUE),
            small(json, "seq", 1),
            batch,
            (int) json.integer("accumulate", 1, Integer.MAX_VALUE / batch),
            count(json, "steps"),
            dtype.equals("bf16") ? DType.BF16 : DType.F32,
            new TrainingRecipe.Optimizer(
                below(Double.POSITIVE_INFINITY, adam, "lr"),
                below(1, adam, "beta1"),
                below(1, adam, "beta2"),
                below(Double.POSITIVE_INFINITY, adam, "eps"),
                below(Double.POSITIVE_INFINITY, adam, "weightDecay"),
                below(Double.POSITIVE_INFINITY, adam, "clip"),
                count(adam, "warmup"),
                adam.flag("cosine", false)));
    var position =
        new DataPosition(
            count(at, "epoch"),
            small(at, "turn", 0),
            small(at, "file", 0),
            count(at, "offset"),
            count(at, "line"),
            at.has("within") ? count(at, "within") : 0,
            small(at, "used", 0));
    return new CheckpointState(
        count(json, "step"),
        recipe,
        dataParallel,
        position,
        count(at, "fingerprint"),
        !json.has("dataRules") || json.integer("dataRules", 1, 2) == 1);
  }

  private static double below(double bound, JsonObject json, String name) {
    double value = json.number(name);
    json.check(value >= 0 && value < bound, name, "it must be at least 0, and below " + bound);
    return value;
  }

  private static long count(JsonObject json, String name) {
    return json.integer(name, 0, Long.MAX_VALUE);
  }

  private static int small(JsonObject json, String name, int min) {
    return (int) json.integer(name, min, Integer.MAX_VALUE);
  }

  /** Returns the stored fields. The names are literals, so renaming code cannot change them. */
  Map<String, Object> json() {
    TrainingRecipe.Optimizer adam = recipe.optimizer();
    var json = new TreeMap<String, Object>();
    json.put("step", step);
    json.put(
        "data",
        recipe.data().stream()
            .map(path -> (RowStream.isTask(path) ? path : path.toAbsolutePath()).toString())
            .toList());
    json.put("shuffle", recipe.shuffle());
    json.put("dataRules", usesDataRulesV1 ? 1 : 2);
    json.put("seed", recipe.seed());
    json.put("seq", recipe.seq());
    json.put("batch", recipe.batch());
    json.put("accumulate", recipe.accumulate());
    json.put("dataParallel", dataParallel);
    json.put("steps", recipe.steps());
    json.put("dtype", recipe.dtype().toString());
    json.put(
        "optimizer",
        new TreeMap<String, Object>(
            Map.of(
                "lr", adam.lr(),
                "beta1", adam.beta1(),
                "beta2", adam.beta2(),
                "eps", adam.eps(),
                "weightDecay", adam.weightDecay(),
                "clip", adam.clip(),
                "warmup", adam.warmup(),
                "cosine", adam.cosine())));
    json.put(
        "place",
        new TreeMap<String, Object>(
            Map.of(
                "epoch", position.epoch(),
                "turn", position.orderIndex(),
                "file", position.file(),
                "offset", position.offset(),
                "line", position.line(),
                "within", position.textOffset(),
                "used", position.tokensUsed(),
                "fingerprint", dataFingerprint)));
    return json;
  }
}
