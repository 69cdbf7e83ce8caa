package io.github.ulysses4j.transformer.train;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.bindings.mpi.MpiFamily;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.bindings.testing.Mpirun;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Processes;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.transformer.train.ParallelSetup.Saving;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Random;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Compares training with {@code transformers} in float64. With {@code ulysses4j.test.long} every
 * model runs in every setup, for eight steps. Otherwise {@link #coveringCases} picks a subset.
 */
class ModelCasesTest {
  private static final boolean LONG = Boolean.getBoolean("ulysses4j.test.long");
  private static final List<Strategy> STRATEGIES =
      List.of(Strategy.ULYSSES, Strategy.RING, Strategy.USP);

  /** Every mesh of up to four ranks, stage and strategy, with tiles and savings at random. */
  private static List<ParallelSetup> setups() {
    var random = new Random(8);
    var setups = new ArrayList<ParallelSetup>();
    for (int ranks = 1; ranks <= 4; ranks++) {
      for (int groups = 1; groups <= ranks; groups++) {
        for (int zero = 0; zero <= 3 && ranks % groups == 0; zero++) {
          for (Strategy strategy : groups == ranks ? STRATEGIES.subList(0, 1) : STRATEGIES) {
            int tile = random.nextBoolean() ? 0 : random.nextInt(16, 60);
            Saving saving = List.of(Saving.values()).get(random.nextInt(3));
            setups.add(new ParallelSetup(ranks, groups, zero, strategy, tile, saving));
          }
        }
      }
    }
    return setups;
  }

  static Stream<Arguments> cases() {
    return LONG
        ? setups().stream()
            .flatMap(setup -> ModelCase.NAMES.stream().map(name -> Arguments.of(name, setup, 8)))
        : coveringCases().stream();
  }

  /**
   * Covers every pair from mesh, stage and strategy, and every model with every memory saving. The
   * optimizer's shards depend only on the rank count and the stage, so each such pair takes all
   * eight steps once. The other cases take two, which shows that an update reaches the next pass.
   */
  private static List<Arguments> coveringCases() {
    var cases = new ArrayList<Arguments>();
    var stepped = new HashSet<List<Integer>>();
    var modelQueues = new HashMap<Saving, List<String>>();
    for (ParallelSetup setup : setups()) {
      Strategy chosen = STRATEGIES.get((setup.ranks() + setup.dataParallel() + setup.zero()) % 3);
      if (setup.dataParallel() == setup.ranks() || setup.strategy() == chosen) {
        boolean allSteps = stepped.add(List.of(setup.ranks(), setup.zero()));
        List<String> queue =
            modelQueues.computeIfAbsent(setup.saving(), _ -> new ArrayList<>(ModelCase.NAMES));
        String name =
            queue.stream()
                .filter(it -> !allSteps || ModelCase.named(it).hasSteps())
                .findFirst()
                .orElseThrow();
        queue.remove(name);
        queue.add(name);
        cases.add(Arguments.of(name, setup, allSteps ? 8 : 2));
      }
    }
    assertThat(
            cases.stream()
                .map(it -> it.get()[0] + " " + ((ParallelSetup) it.get()[1]).saving())
                .distinct())
        .hasSize(ModelCase.NAMES.size() * Saving.values().length);
    return cases;
  }

  @ParameterizedTest
  @MethodSource("cases")
  void matchesTransformers(String name, ParallelSetup setup, int steps) {
    Ranks.run(setup.ranks(), world -> ModelCase.named(name).check(world, setup, steps));
  }

  @ParameterizedTest
  @EnumSource(names = {"ALLGATHER", "DISTFLASH", "MEGATRON", "COLAI"})
  void matchesWithTheOtherStrategies(Strategy strategy) {
    for (Saving saving : List.of(Saving.NONE, Saving.RECOMPUTE)) {
      var setup = new ParallelSetup(3, 1, 3, strategy, 0, saving);
      Ranks.run(3, world -> ModelCase.named("tiny-yarn").check(world, setup, 2));
    }
  }

  @ParameterizedTest
  @CsvSource({"tiny-llama, 1, NONE", "tiny-llama, 3, OFFLOAD", "tiny-qwen2, 4, RECOMPUTE"})
  void bf16IsAsAccurateAsPyTorchs(String name, int ranks, Saving saving) {
    var setup = new ParallelSetup(ranks, 1, 3, Strategy.ULYSSES, 0, saving);
    Ranks.run(ranks, world -> ModelCase.named(name).checkBf16(world, setup));
  }

  static Stream<Arguments> gpuSetups() {
    var ulysses = new ParallelSetup(2, 1, 3, Strategy.ULYSSES, 16, Saving.OFFLOAD);
    var ring = new ParallelSetup(3, 1, 2, Strategy.RING, 0, Saving.RECOMPUTE);
    if (!LONG) {
      return Stream.of(Arguments.of("tiny-qwen3", ulysses), Arguments.of("tiny-biased", ring));
    }
    var usp = new ParallelSetup(4, 1, 1, Strategy.USP, 0, Saving.NONE);
    return Stream.of(ParallelSetup.ALONE, ulysses, ring, usp, ParallelSetup.of(4, 2, 3))
        .flatMap(setup -> ModelCase.NAMES.stream().map(name -> Arguments.of(name, setup)));
  }

  @ParameterizedTest
  @MethodSource("gpuSetups")
  @NeedsGpu(cublas = true)
  void matchesOnGpus(String name, ParallelSetup setup) {
    runOnGpus(setup.ranks(), world -> ModelCase.named(name).check(world, setup, LONG ? 8 : 2));
  }

  @Test
  @NeedsGpu(cublas = true)
  void bf16OnGpusIsAsAccurateAsPyTorchs() {
    runOnGpus(
        2, world -> ModelCase.named("tiny-llama").checkBf16(world, ParallelSetup.of(2, 1, 3)));
  }

  /** Ranks share GPUs where there are too few for NCCL. */
  private static void runOnGpus(int ranks, Consumer<Communicator> body) {
    int gpus = CudaDevice.count();
    List<CudaDevice> devices =
        IntStream.range(0, ranks).mapToObj(rank -> CudaDevice.open(rank % gpus)).toList();
    try {
      Ranks placed = Ranks.of(ranks).withDevices(devices::get);
      (ranks <= gpus && Nccl.isAvailable() ? placed.withNccl() : placed).run(body);
    } finally {
      devices.forEach(CudaDevice::close);
    }
  }

  @ParameterizedTest
  @EnumSource(MpiFamily.class)
  void matchesUnderMpirun(MpiFamily family) throws Exception {
    for (int ranks : LONG ? List.of(2, 3, 4) : List.of(2)) {
      Mpirun.Result result =
          Mpirun.run(Mpirun.of(family).javaJob(ranks, OneRank.class, String.valueOf(LONG)));

      assertThat(result.status()).as(result.output()).isZero();
      assertThat(result.output().lines().filter("matched"::equals)).hasSize(ranks);
    }
  }

  /** One rank of a job. */
  static final class OneRank {
    private OneRank() {}

    public static void main(String[] arguments) {
      try (var world = Processes.defaults().withCpu().fromEnvironment()) {
        List<ParallelSetup> setups =
            setups().stream().filter(it -> it.ranks() == world.size()).toList();
        if (Boolean.parseBoolean(arguments[0])) {
          for (int i = 0; i < setups.size(); i++) {
            String name = ModelCase.NAMES.get((i + i / 3) % ModelCase.NAMES.size());
            ModelCase.named(name).check(world, setups.get(i), 8);
          }
        }
        ModelCase.named("tiny-mistral").check(world, ParallelSetup.of(world.size(), 1, 3), 2);
      }
      System.out.println("matched");
    }
  }
}
