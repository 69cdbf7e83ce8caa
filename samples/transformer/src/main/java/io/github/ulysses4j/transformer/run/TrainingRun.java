package io.github.ulysses4j.transformer.run;

import static io.github.ulysses4j.transformer.Refusal.require;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.checkpoint.CheckpointManifest;
import io.github.ulysses4j.transformer.checkpoint.CheckpointState;
import io.github.ulysses4j.transformer.checkpoint.CheckpointWriter;
import io.github.ulysses4j.transformer.checkpoint.LostTokenizerCheck;
import io.github.ulysses4j.transformer.checkpoint.MetadataFiles;
import io.github.ulysses4j.transformer.checkpoint.StartingPoint;
import io.github.ulysses4j.transformer.data.DataPosition;
import io.github.ulysses4j.transformer.data.DataSummary;
import io.github.ulysses4j.transformer.data.PackedRow;
import io.github.ulysses4j.transformer.data.PackingOptions;
import io.github.ulysses4j.transformer.data.RowStream;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.ModelContext;
import io.github.ulysses4j.transformer.model.OffloadStore;
import io.github.ulysses4j.transformer.model.ShardedTransformer;
import io.github.ulysses4j.transformer.plan.TrainingJob;
import io.github.ulysses4j.transformer.plan.TrainingMemory;
import io.github.ulysses4j.transformer.tokenizer.Tokenizer;
import io.github.ulysses4j.transformer.train.ExecutionConfig;
import io.github.ulysses4j.transformer.train.FailTogether;
import io.github.ulysses4j.transformer.train.Trainer;
import io.github.ulysses4j.transformer.train.TrainingMesh;
import io.github.ulysses4j.transformer.train.TrainingRecipe;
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
 * replaces a good checkpoint. That loss comes from the next step, or after the last step from one
 * extra forward pass.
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
    void stepped(StepReport report);

    /** Called once a step's checkpoint is committed. */
    void saved(long step);
  }

  /** A data position. Its fingerprint is taken at once, so that saving reads no data file. */
  private record DataMark(DataPosition position, long fingerprint) {}

  private record StepData(List<PackedRow> rows, DataMark end) {}

  private final Plan plan;
  private final FailTogether together;
  private final Deque<Runnable> closers = new ArrayDeque<>();
  private final TrainingMesh mesh;
  private final ModelContext context;
  private final RowStream data;
  private final boolean usesDataRulesV1;

  /** What rank 0 adds to each checkpoint, read before the model's folder can change. */
  private final Optional<MetadataFiles> metadata;

  private Optional<CheckpointWriter> writer = Optional.empty();
  private long stepsDone;
  private long savedStep;
  private boolean supportsDocuments;
  private DataSummary dataSummary = DataSummary.NOTHING;

  /**
   * Checks the plan, the model's files and the start of the data. It allocates and writes nothing.
   */
  public TrainingRun(Communicator world, FailTogether together, Plan plan) {
    this.plan = plan;
    this.together = together;
    stepsDone = plan.origin().resumed().map(CheckpointState::step).orElse(0L);
    savedStep = -1;
    usesDataRulesV1 = plan.origin().resumed().map(CheckpointState::usesDataRulesV1).orElse(false);
    try {
      mesh = TrainingMesh.of(world, plan.execution().dataParallel());
      closers.push(mesh::close);
      context =
          together.get(
              () -> mesh.context(plan.origin().model().config(), plan.recipe(), plan.execution()));
      together.run(() -> plan.origin().check(world.rank(), world.size()));
      data = together.get(this::openData);
      Optional<Path> savesHere = plan.save().filter(_ -> world.rank() == 0);
      metadata =
          together.get(
              () -> savesHere.map(_ -> MetadataFiles.of(plan.origin(), dataSummary.hasText())));
      world.agree("train from step %s, with %s".formatted(stepsDone, describe()));
    } catch (RuntimeException | Error e) {
      close();
      throw e;
    }
  }

  /** Summarises the run for comparison, since ranks on other hosts may read different files. */
  private String describe() {
    TrainingRecipe recipe = plan.recipe();
    List<?> settings =
        List.of(
            recipe.seq(),
            recipe.batch(),
            recipe.accumulate(),
            recipe.steps(),
            recipe.seed(),
            recipe.optimizer());
    return "%s and data %08x".formatted(settings, data.fingerprint(data.position()));
  }

  private RowStream openData() {
    TrainingRecipe recipe = plan.recipe();
    ModelFolder model = plan.origin().model();
    Tokenizer tokenizer = usesDataRulesV1 ? model.dataRulesV1Tokenizer() : model.tokenizer();
    closers.push(tokenizer::close);
    var format = new PackingOptions(tokenizer, recipe.seq(), !usesDataRulesV1);
    RowStream rows = RowStream.open(recipe.data(), format, recipe.shuffleSeed());
    closers.push(rows::close);
    if (mesh.world().rank() == 0) {
      dataSummary = rows.checkStart();
    }
    Optional<CheckpointState> resumed = plan.origin().resumed();
    require(
        resumed.isEmpty() || rows.seek(resumed.get().position(), resumed.get().dataFingerprint()),
        "The data is not what the checkpoint was trained on, so its place there is lost."
            + " To train its weights on other data, pass it as --model, not --resume.");
    if (dataSummary.hasText() && plan.origin().mayHaveLostTokenizer()) {
      LostTokenizerCheck.run(plan.origin(), recipe.data(), tokenizer);
    }
    return rows;
  }

  /**
   * Estimates this rank's peak use of its pool. Without recomputation the estimate is low: it
   * counts Ulysses' exchanged q, k and v for one layer, though every layer keeps them.
   */
  public long peakBytes() {
    ModelConfig config = context.config();
    AttentionOptions options = context.optionsOf(config.layers() - 1, AttentionOptions.causal());
    long step;
    try {
      step = context.attention().stepBytes(context.attentionShape(), context.layout(), options);
    } catch (IllegalArgumentException e) {
      throw new Refusal("%s", e.getMessage());
    }
    // stepBytes includes the output and its lse, which TrainingMemory counts as saved activations.
    double token = config.heads() * (config.dim() * plan.recipe().dtype().byteSize() + 4.0);
    TrainingJob job = plan.execution().training(config, plan.recipe(), mesh.world().size());
    boolean gpu = context.device() instanceof CudaDevice;
    return (long)
        TrainingMemory.of(job, gpu, context.tokens(), 0, step - context.tokens() * token).total();
  }

  public Scheme scheme() {
    return context.attention().scheme();
  }

  /** Returns, on rank 0, whether the run takes a text's bytes for its tokens. */
  public boolean readsBytes() {
    ModelFolder model = plan.origin().model();
    return dataSummary.hasText()
        && !(usesDataRulesV1 ? model.hasTokenizerJson() : model.hasTokenizer());
  }

  /** Returns, on rank 0, whether the run cuts its labelled samples and ignores their masks. */
  public boolean cutsSamples() {
    return dataSummary.hasLabels() && usesDataRulesV1;
  }

  /** Returns the number of the last step taken, by this run or the one that it resumes. */
  public long stepsDone() {
    return stepsDone;
  }

  /**
   * Takes the remaining steps.
   *
   * @param ready runs after all the checks at the start have passed
   * @throws DivergedException if a loss or a gradient is not finite
   */
  public void train(Runnable ready, Listener listener) {
    TrainingRecipe recipe = plan.recipe();
    DataMark start = together.get(this::mark);
    StepData next = read();
    writer = plan.save().map(this::openWriter);
    Trainer trainer = openTrainer();
    AttentionOptions firstLayer = context.optionsOf(0, AttentionOptions.causal());
    context.attention().prepare(context.attentionShape(), context.layout(), firstLayer);
    ready.run();
    plan.origin().load(trainer, recipe.seed());

    long first = stepsDone;
    while (stepsDone < recipe.steps()) {
      List<PackedRow> rows = next.rows();
      var timer = new StepTimer(mesh);
      Trainer.Outcome outcome = timer.timeAndGet(() -> trainer.computeGradients(rows, listener));
      requireFinite(outcome);
      if (stepsDone > first && plan.saveEvery() > 0 && stepsDone % plan.saveEvery() == 0) {
        save(trainer, start, listener);
      }
      timer.time(() -> trainer.update(stepsDone + 1, outcome));
      stepsDone++;
      long tokens = (long) rows.size() * plan.execution().dataParallel() * recipe.seq();
      listener.stepped(timer.report(stepsDone, outcome, recipe.rateAt(stepsDone), tokens));

      start = next.end();
      try {
        next = stepsDone < recipe.steps() ? read() : next;
      } catch (RuntimeException e) {
        mesh.world().checkHealthy();
        // A bad line deep in the data must not lose the steps taken so far.
        checkAndSave(trainer, rows, start, listener);
        throw e;
      }
    }
    checkAndSave(trainer, next.rows(), start, listener);
  }

  private DataMark mark() {
    return new DataMark(data.position(), data.fingerprint(data.position()));
  }

  private StepData read() {
    return together.get(
        () -> {
          List<PackedRow> rows = mesh.takeRows(data::next, plan.recipe());
          if (!supportsDocuments && rows.stream().anyMatch(PackedRow::hasSeveralDocuments)) {
            requireDocumentMask();
          }
          return new StepData(rows, mark());
        });
  }

  /** Refuses packed rows under ColAI's strategy, which has no document mask. */
  private void requireDocumentMask() {
    var packed = AttentionOptions.causal().withDocuments(0, 1, context.layout().length());
    try {
      var _ = context.attention().stepBytes(context.attentionShape(), context.layout(), packed);
    } catch (IllegalArgumentException e) {
      throw new Refusal(
          "Step %d packs several documents into a row. %s", stepsDone + 1, e.getMessage());
    }
    supportsDocuments = true;
  }

  private CheckpointWriter openWriter(Path folder) {
    StartingPoint origin = plan.origin();
    Optional<CheckpointManifest> resumed =
        origin.manifest().filter(_ -> origin.resumed().isPresent());
    var opened = new CheckpointWriter(mesh.world(), together, folder, resumed, metadata);
    closers.push(opened::close);
    opened.checkShared();
    savedStep =
        together.get(
            () -> CheckpointManifest.find(folder).map(CheckpointManifest::step).orElse(-1L));
    return opened;
  }

  private Trainer openTrainer() {
    Device device = context.device();
    OffloadStore storage =
        together.get(() -> plan.execution().offload().orElse(OffloadStore::on).apply(device));
    closers.push(storage::close);
    var trainer = new Trainer(mesh, context, plan.recipe(), plan.execution().zero(), storage);
    closers.push(trainer::close);
    return trainer;
  }

  private void requireFinite(Trainer.Outcome outcome) {
    if (!outcome.isFinite()) {
      String kept =
          savedStep < 0 ? "" : " The checkpoint of step %d is untouched.".formatted(savedStep);
      throw new DivergedException(
          "Training stopped at step %d, because its %s is %s, which is not finite. %s%s"
              .formatted(
                  stepsDone + 1,
                  Double.isFinite(outcome.loss()) ? "gradient's norm" : "loss",
                  Double.isFinite(outcome.loss()) ? outcome.norm() : outcome.loss(),
                  stepsDone == 0 ? "Check the model's weights." : "Lower --lr, or add --warmup.",
                  kept));
    }
  }

  /** Saves the current weights, if one more forward pass gives a finite loss. */
  private void checkAndSave(
      Trainer trainer, List<PackedRow> rows, DataMark next, Listener listener) {
    if (writer.isPresent() && savedStep != stepsDone) {
      requireFinite(trainer.evaluate(rows, new ShardedTransformer.Observer() {}));
      save(trainer, next, listener);
    }
  }

  private void save(Trainer trainer, DataMark next, Listener listener) {
    if (writer.isPresent()) {
      int dataParallel = plan.execution().dataParallel();
      var state =
          new CheckpointState(
              stepsDone,
              plan.recipe(),
              dataParallel,
              next.position(),
              next.fingerprint(),
              usesDataRulesV1);
      writer.get().save(trainer, state);
      savedStep = stepsDone;
      listener.saved(stepsDone);
    }
  }

  @Override
  public void close() {
    while (!closers.isEmpty()) {
      closers.pop().run();
    }
  }
}
