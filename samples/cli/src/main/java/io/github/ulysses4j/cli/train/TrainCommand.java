package io.github.ulysses4j.cli.train;

import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.AutoStrategy;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.ranks.RankRunner;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.checkpoint.CheckpointManifest;
import io.github.ulysses4j.transformer.checkpoint.StartingPoint;
import io.github.ulysses4j.transformer.run.TrainingRun;
import io.github.ulysses4j.transformer.train.ExecutionConfig;
import io.github.ulysses4j.transformer.train.TrainingRecipe;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** {@code ulysses train}: turns the options into a plan, and runs it on every rank. */
@Command(
    name = "train",
    header = "Train or fine-tune a model of the Llama family.",
    description = {
      "",
      "With no options it trains a small byte-level model on a built-in text. The ranks of each"
          + " data group share a row, and ZeRO divides the model over all ranks. Sizes take K, M and"
          + " G (powers of 1024).",
      ""
    },
    footer = {
      "",
      "Examples:",
      "  ulysses train",
      "  ulysses train --model MODEL --data book.txt --seq 64K --recompute --save out",
      "  mpirun -n 8 ulysses train --resume out --steps 1000"
    })
public final class TrainCommand implements Callable<Integer> {
  private static final String SAME_AS_SAVE = "";

  private final CommandEnvironment env;

  @Option(
      names = "--model",
      paramLabel = "PATH",
      description =
          "A Hugging Face folder, or a config.json to start from (default: a built-in one).")
  private @Nullable Path model;

  @Mixin private RecipeOptions recipeOptions;

  @Option(
      names = "--data-parallel",
      paramLabel = "D",
      description = "Groups of ranks that take different rows (default: 1).")
  private int dataParallel = 1;

  @Mixin private MemoryOptions memoryOptions;

  @Option(
      names = "--deterministic",
      description = "Give the same bits on every run on a GPU too, which is slower.")
  private boolean deterministic;

  @Option(
      names = "--save",
      paramLabel = "DIR",
      description = "Write checkpoints to this folder, which is also a Hugging Face model.")
  private @Nullable Path save;

  @Option(
      names = "--save-every",
      paramLabel = "N",
      description = "Steps between checkpoints (default: only at the end).")
  private long saveEvery;

  @Option(
      names = "--resume",
      arity = "0..1",
      fallbackValue = SAME_AS_SAVE,
      paramLabel = "DIR",
      description = "Go on from the checkpoint in DIR or --save, with its settings unless given.")
  private @Nullable Path resume;

  @Mixin private CommonOptions common;

  public TrainCommand(CommandEnvironment env) {
    this.env = env;
  }

  @Override
  public Integer call() throws IOException {
    try (var runner = RankRunner.open(env, common);
        var progress = Progress.start(env)) {
      runner.run(
          context -> {
            var notices = new ArrayList<>(runner.deployment().notices());
            TrainingRun.Plan plan = context.failTogether(() -> plan(runner.deployment(), notices));
            if (common.isAuto()) {
              plan = chosen(plan, new AutoStrategy(context, common, progress, notices));
            }
            new TrainRun(context, common, runner.deployment(), progress, plan).run(notices);
          });
    } catch (RuntimeException e) {
      throw TrainRun.withMemoryAdvice(e); // here, since another rank may throw first
    }
    return Failures.DONE;
  }

  private TrainingRun.Plan plan(Deployment deployment, List<String> notices) {
    Refusal.require(
        save != null || saveEvery == 0,
        "--save-every is given, but there is no folder. Add --save DIR.");
    Refusal.require(
        deployment.ranks() % dataParallel == 0,
        "--data-parallel is %d, but it must divide the %s. Change one of them.",
        dataParallel,
        Text.count(deployment.ranks(), "rank"));
    Scheme scheme = common.scheme(deployment.ranks() / dataParallel);
    ExecutionConfig execution = memoryOptions.execution(dataParallel, scheme, deterministic);
    StartingPoint origin = origin(notices);
    boolean trained = !origin.model().weightFiles().isEmpty();
    TrainingRecipe fresh = TrainingRecipe.defaultFor(trained, deployment.defaultDType());
    TrainingRecipe recipe =
        recipeOptions.recipe(origin.resumed(), fresh, execution.dataParallel(), common.givenSeed);
    return new TrainingRun.Plan(origin, recipe, execution, Optional.ofNullable(save), saveEvery);
  }

  private static TrainingRun.Plan chosen(TrainingRun.Plan plan, AutoStrategy auto) {
    ExecutionConfig given = plan.execution();
    int ranks = auto.context().world().size();
    Scheme scheme =
        auto.choose(given.training(plan.origin().model().config(), plan.recipe(), ranks));
    return new TrainingRun.Plan(
        plan.origin(), plan.recipe(), given.withScheme(scheme), plan.save(), plan.saveEvery());
  }

  private StartingPoint origin(List<String> notices) {
    if (resume != null) {
      Path folder = resume.toString().equals(SAME_AS_SAVE) ? save : resume;
      if (folder == null) {
        throw new Refusal("--resume names no folder. Give one, or add --save DIR.");
      }
      Optional<CheckpointManifest> manifest = CheckpointManifest.find(folder);
      if (manifest.isPresent()) {
        if (save == null) {
          notices.add(
              "Nothing will be saved. Add --save %s to go on saving there.".formatted(folder));
        }
        if (model != null && !isSaveFolder(folder)) {
          notices.add("--model is not used, because the checkpoint has its own model.");
        }
        return StartingPoint.resuming(manifest.get());
      }
      // Allowing this lets one command line serve for a job's first start and for every restart.
      Refusal.require(
          isSaveFolder(folder),
          "There is no checkpoint in %s. Name a folder that --save wrote, or pass a model as --model.",
          folder);
      notices.add("There is no checkpoint in %s yet, so this starts at step 1.".formatted(folder));
    }
    if (model == null) {
      return StartingPoint.builtIn();
    }
    StartingPoint origin = StartingPoint.ofModel(model);
    if (Files.isDirectory(model) && origin.model().weightFiles().isEmpty()) {
      notices.add("%s holds no weights, so training starts from random ones.".formatted(model));
    }
    return origin;
  }

  private boolean isSaveFolder(Path folder) {
    return save != null && absolute(folder).equals(absolute(save));
  }

  private static Path absolute(Path path) {
    return path.toAbsolutePath().normalize();
  }
}
