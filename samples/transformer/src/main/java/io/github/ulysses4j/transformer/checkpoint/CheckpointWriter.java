package io.github.ulysses4j.transformer.checkpoint;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.ShardedLayer;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Safetensors;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.model.Parameter;
import io.github.ulysses4j.transformer.train.AdamW;
import io.github.ulysses4j.transformer.train.FailTogether;
import io.github.ulysses4j.transformer.train.Trainer;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * Saves a run as a Hugging Face folder. Each {@link ParameterGroup} is gathered on one rank,
 * round-robin, and that rank writes its file, so no rank holds more than one. Rank 0 then commits
 * through {@link CheckpointCommitter}. Every rank makes the same calls, and all must see the
 * folder. Whoever opens a writer closes it.
 */
public final class CheckpointWriter implements AutoCloseable {
  /** Tells {@code transformers} that the names and layouts are PyTorch's. */
  private static final Map<String, String> METADATA = Map.of("format", "pt");

  private interface FolderWork {
    void run(CheckpointCommitter folder) throws IOException;
  }

  private final Communicator world;
  private final FailTogether together;
  private final Path folder;
  private final Optional<CheckpointCommitter> committer;

  /** Only rank 0 passes the metadata. */
  public CheckpointWriter(
      Communicator world,
      FailTogether together,
      Path folder,
      Optional<CheckpointManifest> resumed,
      Optional<MetadataFiles> metadata) {
    this.world = world;
    this.together = together;
    this.folder = folder;
    committer =
        together.get(
            () -> metadata.map(files -> CheckpointCommitter.claim(folder, resumed, files)));
  }

  /** Refuses now, and not at the first save, if some rank does not see the folder. */
  public void checkShared() {
    together.run(
        () ->
            require(
                Files.isDirectory(folder.resolve("training")),
                "%s is not there. Every rank writes a part, so name a folder that all hosts share.",
                folder));
  }

  /** If the save fails, the folder's last checkpoint stays as it was. */
  public void save(Trainer trainer, CheckpointState state) {
    try {
      onRankZero(state.step(), it -> it.beginSave(state.step()));
      var checksums = new TreeMap<String, Long>();
      for (AdamW.Part part : AdamW.Part.values()) {
        checksums.putAll(writeAll(trainer, part, state.step()));
      }
      onRankZero(state.step(), it -> it.commit(trainer.units(), state, checksums));
    } finally {
      committer.ifPresent(CheckpointWriter::endQuietly);
    }
  }

  private void onRankZero(long step, FolderWork work) {
    together.run(
        () -> {
          try {
            if (committer.isPresent()) {
              work.run(committer.get());
            }
          } catch (IOException e) {
            throw failure(step, Refusal.reasonOf(e).replaceFirst("\\.?$", "."), e);
          }
        });
  }

  private Map<String, Long> writeAll(Trainer trainer, AdamW.Part part, long step) {
    int units = trainer.units().size();
    long[] mine = new long[units];
    for (int first = 0; first < units; first += world.size()) {
      int unit = first + world.rank();
      try (var arena = TensorArena.on(world.device())) {
        Tensor whole = collect(trainer, part, first, arena);
        together.run(
            () -> {
              if (unit < units) {
                Path file = folder.resolve(CheckpointManifest.fileOf(part, step, unit, units));
                mine[unit] = write(trainer, unit, whole, file, step);
              }
            });
      }
    }
    long[][] byRank = world.allGatherLongs(mine);
    var checksums = new TreeMap<String, Long>();
    for (int unit = 0; unit < units; unit++) {
      String file = CheckpointManifest.fileOf(part, step, unit, units);
      checksums.put(file, byRank[unit % world.size()][unit]);
    }
    return checksums;
  }

  /** Gives rank r the whole of unit {@code first + r}, or nothing if there is no such unit. */
  private Tensor collect(Trainer trainer, AdamW.Part part, int first, TensorArena arena) {
    List<ShardedLayer> layers = trainer.layers();
    int mine = first + world.rank();
    Tensor whole =
        arena.allocate(DType.F32, mine < layers.size() ? trainer.units().get(mine).size() : 0);
    var transfers = new Transfers();
    for (int peer = 0; peer < world.size(); peer++) {
      int theirs = first + peer;
      if (theirs < layers.size()) {
        transfers.send(
            peer, layers.get(theirs).distinctPart(trainer.optimizer().get(part, theirs)));
      }
      if (mine < layers.size()) {
        long start = layers.get(mine).boundary(peer);
        transfers.receive(peer, whole.slice(0, start, layers.get(mine).boundary(peer + 1) - start));
      }
    }
    trainer.mesh().zeroGroup().allToAll(transfers).await();
    return whole;
  }

  private long write(Trainer trainer, int unit, Tensor whole, Path file, long step) {
    var tensors = new HashMap<String, Tensor>();
    for (Parameter parameter : trainer.units().get(unit).parameters()) {
      tensors.put(parameter.name(), parameter.in(whole));
    }
    try {
      Safetensors.write(file, tensors, METADATA);
      return CheckpointManifest.checksumOf(file);
    } catch (IOException e) {
      throw failure(step, e.getMessage(), e);
    }
  }

  private UncheckedIOException failure(long step, @Nullable String reason, IOException cause) {
    String message =
        "Step %d was not saved, and any earlier checkpoint in %s is whole: %s"
            .formatted(step, folder, reason);
    return new UncheckedIOException(new IOException(message, cause));
  }

  private static void endQuietly(CheckpointCommitter folder) {
    try {
      folder.endSave();
    } catch (IOException | Refusal _) {
      // Leftover files only take space, and the next save or run deletes them.
    }
  }

  @Override
  public void close() {
    committer.ifPresent(CheckpointCommitter::close);
  }
}
