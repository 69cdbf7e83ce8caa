package io.github.ulysses4j.cli.infer;

import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.ranks.RankContext;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.transformer.Refusal;
import io.github.ulysses4j.transformer.checkpoint.StartingPoint;
import io.github.ulysses4j.transformer.files.ModelFolder;
import io.github.ulysses4j.transformer.files.StoredWeights;
import io.github.ulysses4j.transformer.generate.InferenceEngine;
import io.github.ulysses4j.transformer.model.Decoder;
import io.github.ulysses4j.transformer.model.LayerCaches;
import io.github.ulysses4j.transformer.model.ModelConfig;
import io.github.ulysses4j.transformer.model.OffloadStore;
import io.github.ulysses4j.transformer.model.ParameterGroup;
import io.github.ulysses4j.transformer.model.RandomWeights;
import io.github.ulysses4j.transformer.model.ResidentWeights;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/**
 * Loads a model on a command's ranks, if it fits, and gives the leader an inference engine. All
 * ranks of a process share one instance, and on the CPU one copy of the weights. The caller closes
 * it.
 */
final class Inference implements AutoCloseable {
  /** The default on the CPU: threads share memory and cores, so more ranks only add exchanges. */
  static final int CPU_RANKS = 1;

  private static final int WARM_UP_TOKENS = 256;
  private static final long MAX_WARM_UP_PARAMETERS = 100_000_000;

  private final InferenceOptions options;
  private final CommonOptions common;
  private final Deployment deployment;
  private final Progress progress;
  private final List<ResidentWeights> loaded = new CopyOnWriteArrayList<>();

  /**
   * The result of the leader's work.
   *
   * @param cacheBytes the size of the largest KV cache of any rank, at the end
   */
  record Outcome<T>(T result, long cacheBytes) {}

  Inference(
      InferenceOptions options, CommonOptions common, Deployment deployment, Progress progress) {
    this.options = options;
    this.common = common;
    this.deployment = deployment;
    this.progress = progress;
  }

  /** Checks a model's files, or returns the built-in one. Every rank calls it. */
  static ModelFolder open(RankContext context, @Nullable Path path) {
    return context.failTogether(
        () -> {
          StartingPoint origin =
              path == null ? StartingPoint.builtIn() : StartingPoint.ofModel(path);
          origin.check(context.world().rank(), context.world().size());
          return origin.model();
        });
  }

  /**
   * Runs the leader's work while the other ranks follow its engine calls. Every rank calls it.
   *
   * @param length the maximum number of tokens in a sequence
   * @param scores whether the work computes losses
   */
  <T> Optional<Outcome<T>> run(
      RankContext context,
      ModelFolder model,
      int length,
      boolean scores,
      Function<InferenceEngine, T> onLeader) {
    Communicator world = context.world();
    ModelConfig config = model.config();
    int chunk = Math.min(options.chunk(deployment), length);
    boolean loads = deployment.isCuda() || deployment.processes() > 1 || context.isLeader();
    try (OffloadStore spillStore = context.failTogether(() -> options.openSpill(world.device()));
        var caches =
            new LayerCaches(
                world,
                config,
                options.passOptions(deployment),
                options.cache(spillStore, config.layers()))) {
      new InferenceMemory(options, deployment, config, caches, length, chunk)
          .check(context, loads, scores, common.memoryLimit);
      context.tell(notices(model, length));
      if (context.isLeader()) {
        progress.begin("loading the model", 0);
      }
      world.device().memory().setLimit(common.memoryLimit);
      Optional<ResidentWeights> ownWeights =
          context.failTogether(
              () -> Optional.ofNullable(loads ? load(model, world.device()) : null));
      caches.prepare(length);
      try (var decoder =
          new Decoder(
              world,
              config,
              options.passOptions(deployment),
              ownWeights.orElseGet(loaded::getFirst),
              caches)) {
        var engine = new InferenceEngine(world, decoder, caches, chunk);
        Optional<T> result =
            context.failTogether(
                () -> leadOrFollow(context, engine, withWarmUp(config, length, onLeader)));
        List<Long> bytes = context.gather(Long.class, caches.bytes());
        return result.map(it -> new Outcome<>(it, bytes.stream().max(Long::compare).orElseThrow()));
      }
    } finally {
      world.device().memory().setLimit(Long.MAX_VALUE);
    }
  }

  private ResidentWeights load(ModelFolder model, Device device) {
    ModelConfig config = model.config();
    ResidentWeights weights;
    if (model.weightFiles().isEmpty()) {
      weights =
          new ResidentWeights(
              config, new RandomWeights(config, common.seed()), options.dtype(deployment), device);
    } else {
      try (var stored = StoredWeights.open(model.weightFiles(), config)) {
        weights = new ResidentWeights(config, stored, options.dtype(deployment), device);
      }
    }
    loaded.add(weights);
    return weights;
  }

  /**
   * Puts a short warm-up pass before long work on the CPU. Until the JIT has compiled the code
   * around the kernels, a pass is much slower, and a short pass triggers that cheaply. In a large
   * model the kernels dominate, so it gets no warm-up.
   */
  private <T> Function<InferenceEngine, T> withWarmUp(
      ModelConfig config, int length, Function<InferenceEngine, T> work) {
    boolean warmsUp =
        !deployment.isCuda()
            && length >= 16 * WARM_UP_TOKENS
            && ParameterGroup.parameterCount(config) < MAX_WARM_UP_PARAMETERS;
    return engine -> {
      if (warmsUp) {
        engine.warmUp(WARM_UP_TOKENS);
      }
      return work.apply(engine);
    };
  }

  /** The leader's work refuses only between engine calls, where it can still dismiss the others. */
  private static <T> Optional<T> leadOrFollow(
      RankContext context, InferenceEngine engine, Function<InferenceEngine, T> work) {
    if (!context.isLeader()) {
      engine.follow();
      return Optional.empty();
    }
    T result;
    try {
      result = work.apply(engine);
    } catch (Refusal | UncheckedIOException e) {
      engine.dismiss();
      throw e;
    }
    engine.dismiss();
    return Optional.of(result);
  }

  private List<String> notices(ModelFolder model, int length) {
    var notices = new ArrayList<>(deployment.notices());
    if (model.weightFiles().isEmpty()) {
      notices.add("The model has no weights, so it is untrained: they are random.");
    } else if (length > model.config().trainedLength()) {
      notices.add(
          "A sequence may reach %d tokens, above the model's max_position_embeddings of %d."
              .formatted(length, model.config().trainedLength()));
    }
    if (common.givenScheme(deployment.ranks()).isPresent()) {
      notices.add("--strategy is not used: the cache is split by KV heads, and then by pages.");
    }
    return notices;
  }

  @Override
  public void close() {
    loaded.forEach(ResidentWeights::close);
  }
}
