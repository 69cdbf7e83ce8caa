package io.github.ulysses4j.transformer.train;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.checkpoint.CheckpointWriter;
import io.github.ulysses4j.transformer.checkpoint.LostTokenizerCheck;
import io.github.ulysses4j.transformer.checkpoint.MetadataFiles;
import io.github.ulysses4j.transformer.data.DataPosition;
import io.github.ulysses4j.transformer.data.DataSummary;
import io.github.ulysses4j.transformer.data.PackedRow;
import io.github.ulysses4j.transformer.data.PackingOptions;
import io.github.ulysses4j.transformer.data.RowStream;
import io.github.ulysses4j.transformer.data.Tokenizer;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.ModelContext;
import io.github.ulysses4j.transformer.model.OffloadStore;
import io.github.ulysses4j.transformer.model.ShardedTransformer;
import io.github.ulysses4j.transformer.plan.TrainingJob;
import io.github.ulysses4j.transformer.plan.TrainingMemory;
import io.github.ulysses4j.transformer.run.StepTimer;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Optional;

/**
 * One rank's part of a training run: it reads the data, takes the steps and saves. Every rank makes
 * the same calls. Whoever opens it closes it.
 *
 * <p>Weights are saved only once they have given a finite loss, so an update that wrecks them never
 * replaces a good checkpoint. That loss is the next step's, or after the last a forward pass's.
 */
public final class TrainingRun implements AutoCloseable {
  /**
   * Everything that decides a run.
   *
   * @param saveEvery the steps between checkpoints, or 0 for one at the end only
   */
  public record Plan(
      StartingPoint origin,
      TrainingRecipe recipe,
      ExecutionConfig execution,
      Optional<Path> save,
      long saveEvery) {}

  /** Follows a run, on one rank. */
  public interface Listener extends ShardedTransformer.Observer {
    /** Tells of a finished step. */
    void stepped(StepReport report);

    /** Tells that a step's checkpoint is on disk. */
    void saved(long step);
  }

  /** A place in the data. Its fingerprint is taken at once, so that saving needs no data file. */
  private record Mark(DataPosition place, long fingerprint) {}

  private record StepData(List<PackedRow> rows, Mark end) {}

  private final Plan plan;
  private final FailTogether together;
  private final Deque<Runnable> closers = new ArrayDeque<>();
  private final TrainingMesh groups;
  private final ModelContext setup;
  private final RowStream data;
  private final boolean hasFirstRules;

  /** What rank 0 adds to each checkpoint, read before the model's folder can change. */
  private final Optional<MetadataFiles> description;

  private long done;
  private long saved;
  private boolean takesDocuments;
  private DataSummary contents = DataSummary.NOTHING;

  /**
   * Checks the plan, the model's files and the start of the data. It allocates and writes nothing.
   */
  public TrainingRun(Communicator world, FailTogether together, Plan plan) {
    this.plan = plan;
    this.together = together;
    done = plan.origin().resumed().map(CheckpointState::step).orElse(0L);
    saved = -1;
    hasFirstRules = plan.origin().resumed().map(CheckpointState::hasFirstRules).orElse(false);
    try {
      groups = TrainingMesh.of(world, plan.execution().dataParallel());
      closers.push(groups::close);
      setup =
          together.get(
              () -> groups.setup(plan.origin().model().config(), plan.recipe(), plan.execution()));
      together.run(() -> plan.origin().check(world.rank(), world.size()));
      data = together.get(this::openData);
      description =
          together.get(
              () ->
                  plan.save()
                      .filter(_ -> world.rank() == 0)
                      .map(_ -> MetadataFiles.of(plan.origin(), readsText())));
      world.agree("train from step %s, with %s".formatted(done, describe()));
    } catch (RuntimeException | Error e) {
      close();
      throw e;
    }
  }

  /** The ranks of a launcher read their own files, which might differ. */
  private String describe() {
    TrainingRecipe recipe = plan.recipe();
    return "%s and data %08x"
        .formatted(
            List.of(
                recipe.seq(),
                recipe.batch(),
                recipe.accumulate(),
                recipe.steps(),
                recipe.seed(),
                recipe.optimizer()),
            data.fingerprint(data.place()));
  }

  private RowStream openData() {
    TrainingRecipe recipe = plan.recipe();
    ModelFolder model = plan.origin().model();
    Tokenizer tokenizer = hasFirstRules ? model.firstRulesTokenizer() : model.tokenizer();
    closers.push(tokenizer::close);
    var format = new PackingOptions(tokenizer, recipe.seq(), !hasFirstRules);
    RowStream rows = RowStream.open(recipe.data(), format, recipe.shuffleSeed());
    closers.push(rows::close);
    if (groups.world().rank() == 0) {
      contents = rows.checkStart();
    }
    plan.origin()
        .resumed()
        .ifPresent(
            state ->
                require(
                    rows.seek(state.place(), state.dataFingerprint()),
                    "The data is not what the checkpoint was trained on, so its place there is lost."
                        + " To train its weights on other data, pass it as --model, not --resume."));
    if (readsText() && plan.origin().mayHaveLostTokenizer()) {
      LostTokenizerCheck.run(plan.origin(), recipe.data(), tokenizer);
    }
    return rows;
  }

  /**
   * Returns about the most that this rank will take of its device's pool. It leaves out the
   * exchanged q, k and v that Ulysses keeps for all layers but one where nothing is recomputed.
   */
  public long peakBytes() {
    ModelConfig config = setup.config();
    AttentionOptions options = setup.optionsOf(config.layers() - 1, AttentionOptions.causal());
    long step;
    try {
      step = setup.attention().stepBytes(setup.attentionShape(), setup.layout(), options);
    } catch (IllegalArgumentException e) {
      throw new Refusal("%s", e.getMessage());
    }
    // The step's own count includes the output and its lse, which are saved activations.
    double token = config.heads() * (config.dim() * plan.recipe().dtype().byteSize() + 4.0);
    TrainingJob job = plan.execution().training(config, plan.recipe(), groups.world().size());
    return (long) TrainingMemory.of(job, setup.tokens(), 0, step - setup.tokens() * token).total();
  }

  /** Returns the scheme of its attention. */
  public Scheme scheme() {
    return setup.attention().scheme();
  }

  /** Returns, on rank 0, whether the start of the data has text, and not only ids. */
  private boolean readsText() {
    return contents.hasText();
  }

  /** Returns, on rank 0, whether the run takes a text's bytes for its tokens. */
  public boolean readsBytes() {
    ModelFolder model = plan.origin().model();
    return readsText() && !(hasFirstRules ? model.hasTokenizerJson() : model.hasTokenizer());
  }

  /** Returns, on rank 0, whether the run cuts its labelled samples and ignores their masks. */
  public boolean cutsSamples() {
    return contents.hasLabels() && hasFirstRules;
  }

  /** Returns the number of the last step taken, by this run or the one that it resumes. */
  public long stepsDone() {
    return done;
  }

  /**
   * Takes the remaining steps.
   *
   * @param ready runs once nothing more can be refused up front
   * @throws DivergedException if a loss or a gradient is not finite
   */
  public void train(Runnable ready, Listener listener) {
    TrainingRecipe recipe = plan.recipe();
    Mark start = together.get(this::mark);
    StepData next = read();
    Optional<CheckpointWriter> writer = plan.save().map(this::openWriter);
    Trainer trainer = openTrainer();
    setup
        .attention()
        .prepare(
            setup.attentionShape(), setup.layout(), setup.optionsOf(0, AttentionOptions.causal()));
    ready.run();
    plan.origin().load(trainer, recipe.seed());
    var saver = new Saver(trainer, writer, listener);

    long first = done;
    while (done < recipe.steps()) {
      List<PackedRow> rows = next.rows();
      var clock = new StepTimer(groups);
      Trainer.Outcome outcome = clock.time(() -> trainer.computeGradients(rows, listener));
      requireFinite(outcome);
      if (done > first && plan.saveEvery() > 0 && done % plan.saveEvery() == 0) {
        saver.save(start);
      }
      var _ =
          clock.time(
              () -> {
                trainer.update(done + 1, outcome);
                return true;
              });
      done++;
      long tokens = (long) rows.size() * plan.execution().dataParallel() * recipe.seq();
      listener.stepped(clock.report(done, outcome, recipe.rateAt(done), tokens));

      start = next.end();
      try {
        next = done < recipe.steps() ? read() : next;
      } catch (RuntimeException e) {
        groups.world().checkHealthy();
        saver.checkAndSave(rows, start); // a bad line deep in the data must not cost the run so far
        throw e;
      }
    }
    saver.checkAndSave(next.rows(), start);
  }

  private Mark mark() {
    return new Mark(data.place(), data.fingerprint(data.place()));
  }

  private StepData read() {
    return together.get(
        () -> {
          List<PackedRow> rows = groups.deal(data::next, plan.recipe());
          if (!takesDocuments && rows.stream().anyMatch(PackedRow::isPacked)) {
            requireDocuments();
          }
          return new StepData(rows, mark());
        });
  }

  /** One strategy has no document mask. */
  private void requireDocuments() {
    var packed = AttentionOptions.causal().withDocuments(0, 1, setup.layout().length());
    try {
      var _ = setup.attention().stepBytes(setup.attentionShape(), setup.layout(), packed);
    } catch (IllegalArgumentException e) {
      throw new Refusal("Step %d packs several documents into a row. %s", done + 1, e.getMessage());
    }
    takesDocuments = true;
  }

  private CheckpointWriter openWriter(Path folder) {
    StartingPoint origin = plan.origin();
    Optional<CheckpointManifest> resumed =
        origin.manifest().filter(_ -> origin.resumed().isPresent());
    var writer = new CheckpointWriter(groups.world(), together, folder, resumed, description);
    closers.push(writer::close);
    writer.checkShared();
    saved =
        together.get(
            () -> CheckpointManifest.find(folder).map(CheckpointManifest::step).orElse(-1L));
    return writer;
  }

  private Trainer openTrainer() {
    Device device = setup.device();
    OffloadStore storage =
        together.get(() -> plan.execution().offload().orElse(OffloadStore::on).apply(device));
    closers.push(storage::close);
    var trainer = new Trainer(groups, setup, plan.recipe(), plan.execution().zero(), storage);
    closers.push(trainer::close);
    return trainer;
  }

  private void requireFinite(Trainer.Outcome outcome) {
    if (!outcome.isFinite()) {
      String kept = saved < 0 ? "" : " The checkpoint of step %d is untouched.".formatted(saved);
      throw new DivergedException(
          "Training stopped at step %d, because its %s is %s, which is not finite. %s%s"
              .formatted(
                  done + 1,
                  Double.isFinite(outcome.loss()) ? "gradient's norm" : "loss",
                  Double.isFinite(outcome.loss()) ? outcome.norm() : outcome.loss(),
                  done == 0 ? "Check the model's weights." : "Lower --lr, or add --warmup.",
                  kept));
    }
  }

  /** Saves the weights as they are, unless there is no folder or they are in it already. */
  private final class Saver {
    private final Trainer trainer;
    private final Optional<CheckpointWriter> writer;
    private final Listener listener;

    Saver(Trainer trainer, Optional<CheckpointWriter> writer, Listener listener) {
      this.trainer = trainer;
      this.writer = writer;
      this.listener = listener;
    }

    void checkAndSave(List<PackedRow> rows, Mark next) {
      if (writer.isPresent() && saved != done) {
        requireFinite(trainer.evaluate(rows, new ShardedTransformer.Observer() {}));
        save(next);
      }
    }

    void save(Mark next) {
      if (writer.isPresent()) {
        int dataParallel = plan.execution().dataParallel();
        var state =
            new CheckpointState(
                done, plan.recipe(), dataParallel, next.place(), next.fingerprint(), hasFirstRules);
        writer.get().save(trainer, state);
        saved = done;
        listener.saved(done);
      }
    }
  }

  @Override
  public void close() {
    while (!closers.isEmpty()) {
      closers.pop().run();
    }
  }
}
