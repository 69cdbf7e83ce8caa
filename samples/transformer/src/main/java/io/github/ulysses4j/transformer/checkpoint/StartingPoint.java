package io.github.ulysses4j.transformer.checkpoint;

import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.files.StoredWeights;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.model.RandomWeights;
import io.github.ulysses4j.transformer.train.AdamW;
import io.github.ulysses4j.transformer.train.Trainer;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;

/**
 * What a run starts from: a config alone, a model's weights, or a checkpoint.
 *
 * @param manifest the folder's manifest, if the folder is a checkpoint
 * @param resumed the checkpoint's state, if the run resumes from it
 */
public record StartingPoint(
    ModelFolder model, Optional<CheckpointManifest> manifest, Optional<CheckpointState> resumed) {
  /** Starts a new run on the built-in model. */
  public static StartingPoint builtIn() {
    return new StartingPoint(ModelFolder.builtIn(), Optional.empty(), Optional.empty());
  }

  /** Starts a new run on a folder, or on a config file. */
  public static StartingPoint ofModel(Path path) {
    ModelFolder model = ModelFolder.open(path);
    // Another program may have saved its own weights into a checkpoint's folder.
    Optional<CheckpointManifest> manifest =
        CheckpointManifest.find(path)
            .filter(found -> model.weightFiles().stream().anyMatch(found::lists));
    return new StartingPoint(model, manifest, Optional.empty());
  }

  /** Resumes the run that wrote this checkpoint. */
  public static StartingPoint resuming(CheckpointManifest manifest) {
    CheckpointState state = manifest.state();
    return new StartingPoint(
        ModelFolder.openToResume(manifest.folder()), Optional.of(manifest), Optional.of(state));
  }

  /** Returns whether the resumed checkpoint lacks tokenizer.json, and does not record why. */
  public boolean mayHaveLostTokenizer() {
    return resumed.isPresent()
        && manifest.orElseThrow().absent().isEmpty()
        && !model.hasTokenizerJson();
  }

  /** Refuses damaged or mismatched tensors. Each rank calls it, and verifies a share. */
  public void check(int rank, int ranks) {
    List<Path> files = parts().stream().flatMap(part -> filesOf(part).stream()).toList();
    for (int i = rank; i < files.size() && manifest.isPresent(); i += ranks) {
      manifest.get().verify(files.get(i));
    }
    if (!model.weightFiles().isEmpty()) {
      StoredWeights.open(model.weightFiles(), model.config()).close();
    }
  }

  /** Fills this rank's share of the weights, and of a resumed optimizer. Every rank calls it. */
  public void load(Trainer trainer, long seed) {
    if (model.weightFiles().isEmpty()) {
      trainer.optimizer().load(AdamW.Part.WEIGHT, new RandomWeights(model.config(), seed));
      return;
    }
    for (AdamW.Part part : parts()) {
      try (var stored = StoredWeights.open(filesOf(part), model.config())) {
        trainer.optimizer().load(part, stored);
        trainer.mesh().world().device().synchronize();
      }
    }
  }

  private List<AdamW.Part> parts() {
    return resumed.isPresent() ? List.of(AdamW.Part.values()) : List.of(AdamW.Part.WEIGHT);
  }

  List<Path> filesOf(AdamW.Part part) {
    return resumed.isPresent()
        ? manifest.orElseThrow().filesOf(part, ParameterGroup.of(model.config()).size())
        : model.weightFiles();
  }
}
