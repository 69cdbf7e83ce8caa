package io.github.ulysses4j.cli.train;

import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.SharedFailure;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.ranks.MemoryCheck;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.MemoryLimitException;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.checkpoint.CheckpointState;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.run.DivergedException;
import io.github.ulysses4j.transformer.run.TrainingRun;
import io.github.ulysses4j.transformer.train.TrainingRecipe;
import java.util.List;

/** One rank's work around the training loop: the memory check, the notices and the display. */
record TrainRun(
    RankContext context,
    CommonOptions common,
    Deployment deployment,
    Progress progress,
    TrainingRun.Plan plan) {
  private static final String MEMORY_ADVICE =
      "Use --recompute, --offload DIR, --dtype bf16, a smaller --tile or a shorter --seq.";

  void run(List<String> notices) {
    try (var run = new TrainingRun(context.world(), context::failTogether, plan)) {
      try {
        train(run, notices);
      } catch (SharedFailure e) {
        throw e;
      } catch (DivergedException e) {
        throw new SharedFailure(String.valueOf(e.getMessage()), Failures.FAILED);
      } catch (RuntimeException | Error e) {
        // Abort before the run's groups close, or the other ranks would report only a closed group.
        var _ = context.world().abort(e);
        throw e;
      }
    } finally {
      context.world().device().memory().setLimit(Long.MAX_VALUE);
    }
  }

  /** If the failure is a lack of memory, replaces the library's advice with this command's. */
  static RuntimeException withMemoryAdvice(RuntimeException failure) {
    if (!(Failures.unwrap(failure) instanceof MemoryLimitException outOfMemory)) {
      return failure;
    }
    return new Refusal("%s", MemoryCheck.messageWithAdvice(outOfMemory, MEMORY_ADVICE));
  }

  private void train(TrainingRun run, List<String> notices) {
    long needed = context.failTogether(run::peakBytes);
    long limit = common.memoryLimit;
    MemoryCheck.check(context, MemoryCheck.lenientEstimate(needed, limit), limit, MEMORY_ADVICE);
    addNotices(run, notices);
    var display = new TrainDisplay(context, progress, plan, common.json);
    context.world().device().memory().setLimit(limit);
    try (display) {
      run.train(
          () -> {
            // Printed after all checks, so that a refusal is the only message.
            context.tell(notices);
            display.begin(deployment, run.scheme(), run.stepsDone());
          },
          display);
    } catch (SharedFailure e) {
      throw display.hasSaved(run.stepsDone())
          ? new SharedFailure(e.getMessage() + " " + display.whatIsKept(), e.status())
          : e;
    }
    display.end();
  }

  private void addNotices(TrainingRun run, List<String> notices) {
    ModelFolder model = plan.origin().model();
    TrainingRecipe recipe = plan.recipe();
    if (run.readsBytes() && model.config().vocabulary() > 256) {
      notices.add("The model has no tokenizer.json, so text is read as bytes.");
    }
    if (recipe.seq() > model.config().trainedLength() && !model.weightFiles().isEmpty()) {
      notices.add(
          "--seq is above the model's max_position_embeddings, %d. Consider scaling its rotary positions."
              .formatted(model.config().trainedLength()));
    }
    if (deployment.isCuda() && recipe.dtype() == DType.F32 && !common.json) {
      notices.add("f32 is much slower than bf16 on a GPU. Add --dtype bf16 for the fast kernels.");
    }
    if (run.cutsSamples()) {
      notices.add(
          "This run goes on as an earlier release began it: it cuts labelled samples at a row's end,"
              + " and applies only their labels. Pass the folder as --model to start a run that keeps"
              + " them whole and applies their masks.");
    }
    plan.origin().resumed().ifPresent(state -> addNotices(state, notices));
  }

  private void addNotices(CheckpointState state, List<String> notices) {
    long before = state.recipe().rowsPerStep(state.dataParallel());
    long now = plan.recipe().rowsPerStep(plan.execution().dataParallel());
    if (now != before) {
      notices.add("A step now has %s, where it had %d.".formatted(Text.count(now, "row"), before));
    }
    if (state.step() >= plan.recipe().steps()) {
      notices.add(
          "The checkpoint is at step %d already. Raise --steps to go on.".formatted(state.step()));
    }
  }
}
