package io.github.ulysses4j.cli.train;

import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.transformer.train.CheckpointState;
import io.github.ulysses4j.transformer.train.TrainingRecipe;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.Option;
import picocli.CommandLine.TypeConversionException;

/** The options of {@code train} that a checkpoint remembers. Each one given overrides its own. */
public final class RecipeOptions {
  /** A row's ids, targets and positions are arrays, on every rank. */
  private static final long MAX_TOKENS = 1 << 30;

  enum Schedule {
    CONSTANT,
    COSINE
  }

  record Betas(double first, double second) {}

  @Option(
      names = "--data",
      order = 2,
      arity = "1..*",
      paramLabel = "FILE",
      description =
          "Text, JSON Lines with text or input_ids, or a task of eval such as task:needle"
              + " (default: a built-in text).")
  private @Nullable List<Path> data;

  @Option(
      names = "--shuffle",
      order = 3,
      description = "Take the documents in a random order, by --seed.")
  private @Nullable Boolean shuffle;

  @Option(
      names = "--seq",
      order = 4,
      paramLabel = "N",
      converter = Converters.SmallCount.class,
      description = "Tokens in a row (default: 1K).")
  private @Nullable Integer seq;

  @Option(
      names = "--batch",
      order = 5,
      paramLabel = "B",
      converter = Converters.SmallCount.class,
      description = "Rows in a pass of each data group (default: 1).")
  private @Nullable Integer batch;

  @Option(
      names = "--accumulate",
      order = 6,
      paramLabel = "A",
      converter = Converters.SmallCount.class,
      description = "Passes in a step (default: 1).")
  private @Nullable Integer accumulate;

  @Option(
      names = "--steps",
      order = 7,
      paramLabel = "N",
      converter = Converters.CountOrZero.class,
      description = "The last step, counting those before a --resume (default: 300).")
  private @Nullable Long steps;

  @Option(
      names = "--dtype",
      order = 8,
      paramLabel = "TYPE",
      converter = Types.class,
      description = "f32, or bf16 with f32 master weights (default: bf16 on a GPU, else f32).")
  private @Nullable DType dtype;

  @Option(
      names = "--lr",
      order = 9,
      paramLabel = "X",
      converter = Converters.Real.class,
      description =
          "AdamW's learning rate (default: 1e-5 for trained weights, 1e-3 for random ones).")
  private @Nullable Double lr;

  @Option(
      names = "--betas",
      order = 10,
      paramLabel = "A,B",
      converter = Pair.class,
      description = "Its betas (default: 0.9,0.95).")
  private @Nullable Betas betas;

  @Option(
      names = "--eps",
      order = 11,
      paramLabel = "X",
      converter = Converters.Real.class,
      description = "Its epsilon (default: 1e-8).")
  private @Nullable Double eps;

  @Option(
      names = "--weight-decay",
      order = 12,
      paramLabel = "X",
      converter = Converters.Real.class,
      description = "Its decay, on matrices only (default: 0.1).")
  private @Nullable Double weightDecay;

  @Option(
      names = "--clip",
      order = 13,
      paramLabel = "X",
      converter = Converters.Real.class,
      description = "The largest norm of the whole gradient; 0 is no limit (default: 1).")
  private @Nullable Double clip;

  @Option(
      names = "--warmup",
      order = 14,
      paramLabel = "N",
      converter = Converters.CountOrZero.class,
      description = "Steps over which the rate rises to --lr (default: 0).")
  private @Nullable Long warmup;

  @Option(
      names = "--schedule",
      order = 15,
      paramLabel = "NAME",
      converter = Schedules.class,
      description = "After that: constant (default), or cosine, down to 0 at --steps.")
  private @Nullable Schedule schedule;

  /**
   * Returns the recipe of a new or a resumed run, and refuses values that make no sense.
   *
   * @param fresh the defaults of a new run
   * @param seed the one given, if any
   */
  TrainingRecipe recipe(
      Optional<CheckpointState> resumed,
      TrainingRecipe fresh,
      int dataParallel,
      @Nullable Long seed) {
    TrainingRecipe base = resumed.map(CheckpointState::recipe).orElse(fresh);
    var recipe =
        new TrainingRecipe(
            or(data, base.data()),
            or(shuffle, base.shuffle()),
            or(seed, base.seed()),
            or(seq, base.seq()),
            or(batch, base.batch()),
            or(accumulate, base.accumulate()),
            or(steps, base.steps()),
            or(dtype, base.dtype()),
            optimizer(base.optimizer()));
    BadInputException.require(
        recipe.seq() > 1, "--seq is 1, but a token predicts the next of its row. Give 2 or more.");
    BadInputException.require(
        (double) recipe.seq() * recipe.batch() * recipe.accumulate() <= MAX_TOKENS,
        "--seq, --batch and --accumulate are %d, %d and %d, but their product may be at most 1G."
            + " Lower one, or raise --data-parallel in its place.",
        recipe.seq(),
        recipe.batch(),
        recipe.accumulate());
    if (resumed.isEmpty()) {
      return recipe;
    }
    BadInputException.require(
        recipe.shuffle() == base.shuffle() && (!base.shuffle() || recipe.seed() == base.seed()),
        "--shuffle or --seed differs from the checkpoint's, so its place in the data is lost."
            + " Leave them out, or pass the folder as --model to start a new run.");
    boolean chosen = batch != null || accumulate != null;
    return chosen ? recipe : recipe.regrouped(resumed.get().dataParallel(), dataParallel);
  }

  private TrainingRecipe.Optimizer optimizer(TrainingRecipe.Optimizer base) {
    Betas pair = or(betas, new Betas(base.beta1(), base.beta2()));
    double epsilon = atLeastZero("--eps", or(eps, base.eps()));
    BadInputException.require(
        (float) epsilon > 0,
        "--eps is %s, but it must be above 0 in f32. Give one such as 1e-8.",
        epsilon);
    return new TrainingRecipe.Optimizer(
        atLeastZero("--lr", or(lr, base.lr())),
        pair.first(),
        pair.second(),
        epsilon,
        atLeastZero("--weight-decay", or(weightDecay, base.weightDecay())),
        atLeastZero("--clip", or(clip, base.clip())),
        or(warmup, base.warmup()),
        schedule == null ? base.cosine() : schedule == Schedule.COSINE);
  }

  private static double atLeastZero(String option, double value) {
    BadInputException.require(
        value >= 0 && Double.isFinite(value),
        "%s is %s, but it must be finite and not negative. Leave it out for the default.",
        option,
        value);
    return value;
  }

  private static <T> T or(@Nullable T given, T otherwise) {
    return given != null ? given : otherwise;
  }

  public static final class Types extends Converters.Choice<DType> {
    Types() {
      super(List.of(DType.F32, DType.BF16));
    }
  }

  static final class Schedules extends Converters.Choice<Schedule> {
    Schedules() {
      super(List.of(Schedule.values()));
    }
  }

  static final class Pair implements ITypeConverter<Betas> {
    @Override
    public Betas convert(String text) {
      double[] values =
          Arrays.stream(text.split(",", -1))
              .mapToDouble(part -> new Converters.Real().convert(part.strip()))
              .toArray();
      if (values.length != 2 || Arrays.stream(values).anyMatch(beta -> beta < 0 || beta >= 1)) {
        throw new TypeConversionException(
            "'%s' is not two numbers from 0 to below 1. Give a pair such as 0.9,0.95"
                .formatted(text));
      }
      return new Betas(values[0], values[1]);
    }
  }
}
