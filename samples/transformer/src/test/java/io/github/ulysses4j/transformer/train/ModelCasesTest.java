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

/** With {@code ulysses4j.test.long} every case runs in every spread; otherwise they take turns. */
class ModelCasesTest {
  private static final boolean LONG = Boolean.getBoolean("ulysses4j.test.long");
  private static final List<Strategy> STRATEGIES =
      List.of(Strategy.ULYSSES, Strategy.RING, Strategy.USP);

  /** Every mesh of up to four ranks, stage and strategy, with tiles and savings at random. */
  private static List<ParallelSetup> spreads() {
    var random = new Random(8);
    var spreads = new ArrayList<ParallelSetup>();
    for (int ranks = 1; ranks <= 4; ranks++) {
      for (int groups = 1; groups <= ranks; groups++) {
        for (int zero = 0; zero <= 3 && ranks % groups == 0; zero++) {
          for (Strategy strategy : groups == ranks ? STRATEGIES.subList(0, 1) : STRATEGIES) {
            int tile = random.nextBoolean() ? 0 : random.nextInt(16, 60);
            Saving saving = List.of(Saving.values()).get(random.nextInt(3));
            spreads.add(new ParallelSetup(ranks, groups, zero, strategy, tile, saving));
          }
        }
      }
    }
    return spreads;
  }

  static Stream<Arguments> everySpread() {
    List<ParallelSetup> spreads = spreads();
    List<String> names = ModelCase.NAMES;
    return IntStream.range(0, spreads.size())
        .boxed()
        .flatMap(
            i ->
                (LONG ? names : List.of(names.get((i + i / names.size()) % names.size())))
                    .stream().map(name -> Arguments.of(name, spreads.get(i))));
  }

  @ParameterizedTest
  @MethodSource("everySpread")
  void matchesTransformers(String name, ParallelSetup spread) {
    Ranks.run(spread.ranks(), world -> new ModelCase(name).check(world, spread, 8));
  }

  @ParameterizedTest
  @EnumSource(names = {"ALLGATHER", "DISTFLASH", "MEGATRON", "COLAI"})
  void matchesWithTheOtherStrategies(Strategy strategy) {
    for (Saving saving : List.of(Saving.NONE, Saving.RECOMPUTE)) {
      var spread = new ParallelSetup(3, 1, 3, strategy, 0, saving);
      Ranks.run(3, world -> new ModelCase("tiny-yarn").check(world, spread, 2));
    }
  }

  @ParameterizedTest
  @CsvSource({"tiny-llama, 1, NONE", "tiny-llama, 3, OFFLOAD", "tiny-qwen2, 4, RECOMPUTE"})
  void bf16IsAsAccurateAsPyTorchs(String name, int ranks, Saving saving) {
    var spread = new ParallelSetup(ranks, 1, 3, Strategy.ULYSSES, 0, saving);
    Ranks.run(ranks, world -> new ModelCase(name).checkBf16(world, spread));
  }

  static Stream<Arguments> gpuSpreads() {
    var ulysses = new ParallelSetup(2, 1, 3, Strategy.ULYSSES, 16, Saving.OFFLOAD);
    var ring = new ParallelSetup(3, 1, 2, Strategy.RING, 0, Saving.RECOMPUTE);
    if (!LONG) {
      return Stream.of(Arguments.of("tiny-qwen3", ulysses), Arguments.of("tiny-biased", ring));
    }
    var usp = new ParallelSetup(4, 1, 1, Strategy.USP, 0, Saving.NONE);
    return Stream.of(ParallelSetup.ALONE, ulysses, ring, usp, ParallelSetup.of(4, 2, 3))
        .flatMap(spread -> ModelCase.NAMES.stream().map(name -> Arguments.of(name, spread)));
  }

  @ParameterizedTest
  @MethodSource("gpuSpreads")
  @NeedsGpu(cublas = true)
  void matchesOnGpus(String name, ParallelSetup spread) {
    runOnGpus(spread.ranks(), world -> new ModelCase(name).check(world, spread, LONG ? 8 : 2));
  }

  @Test
  @NeedsGpu(cublas = true)
  void bf16OnGpusIsAsAccurateAsPyTorchs() {
    runOnGpus(2, world -> new ModelCase("tiny-llama").checkBf16(world, ParallelSetup.of(2, 1, 3)));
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
        List<ParallelSetup> spreads = spreads().stream().filter(it -> it.ranks() == world.size()).toList();
        if (Boolean.parseBoolean(arguments[0])) {
          for (int i = 0; i < spreads.size(); i++) {
            String name = ModelCase.NAMES.get((i + i / 3) % ModelCase.NAMES.size());
            new ModelCase(name).check(world, spreads.get(i), 8);
          }
        }
        new ModelCase("tiny-mistral").check(world, ParallelSetup.of(world.size(), 1, 3), 2);
      }
      System.out.println("matched");
    }
  }
}
