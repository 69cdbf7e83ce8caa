package io.github.ulysses4j.cli.compare;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.bindings.mpi.MpiFamily;
import io.github.ulysses4j.bindings.testing.Mpirun;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.Main;
import io.github.ulysses4j.cli.OtherJvm;
import io.github.ulysses4j.cli.attend.AlteredKernel;
import io.github.ulysses4j.cli.console.SystemInfo;
import io.github.ulysses4j.cli.train.MemoryOptions;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import io.github.ulysses4j.transformer.train.ExecutionConfig;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.BiFunction;
import java.util.function.LongConsumer;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class CompareTest {
  private static final String QUICK = "compare --warm-up 0 --repeat 1 --no-predictions ";
  private static final String SMALL = QUICK + "--heads 2 --dim 8 --ranks 2 ";
  private static final SystemInfo SYSTEM = new SystemInfo(Path.of("/"));

  @TempDir Path folder;

  @Test
  void measuresEveryPointAndCountsAllRanksTokensWhenOff() throws IOException {
    Map<String, Object> report =
        json(
            QUICK + "--heads 2 --dim 8 --batch 3 --strategies ring,off --ranks 2,1 --lengths 32,9");

    assertThat(column(report, "strategy")).hasSize(8).startsWith("ring", "off", "ring");
    assertThat(column(report, "status")).containsOnly("ok");
    assertThat(column(report, "tokens"))
        .containsExactly(27.0, 27.0, 96.0, 96.0, 27.0, 54.0, 96.0, 192.0);
    assertThat(number(report, 7, "tokensPerSecond") * number(report, 7, "stepSeconds"))
        .isCloseTo(192, withinPercentage(0.01));
    assertThat(number(report, 7, "allToAllShare")).isZero();
    assertThat(number(report, 7, "peakBytes"))
        .as("a rank's memory with a whole sequence, beside one rank's")
        .isEqualTo(number(report, 3, "peakBytes"));
    assertThat(column(report, "predictedStepSeconds")).containsOnly("null");
    assertThat(Files.readAllLines(folder.resolve("compare.csv")))
        .hasSize(9)
        .satisfies(
            lines -> assertThat(lines.getFirst()).startsWith("strategy,ranks,length,status,"))
        .last()
        .asString()
        .startsWith("off,2,32,ok,");
  }

  @Test
  void isListedAndExplainsItsLists() {
    assertThat(Cli.run("--help").succeeded().out()).containsPattern("compare +Measure strategies");
    Cli.run("compar").refused("Did you mean", "compare");
    assertThat(Cli.run("compare --help").succeeded().out())
        .contains("--ranks=P[,P...]", "Some of off, ulysses")
        .doesNotContain("--data-parallel");
  }

  @Test
  void peakMemoryIsThatOfAttend() {
    String shape = " --heads 2 --dim 8 --ranks 2 --causal --strategy megatron --seq 64";
    assertThat(number(json(QUICK + shape), 0, "peakBytes"))
        .isEqualTo(Cli.run("attend --json" + shape).number("/peakBytes"));
  }

  @Test
  void aTrainingStepCostsWhatOneOfTrainDoes() throws IOException {
    String job = " --ranks 2 --recompute --zero 1 --dtype bf16 --batch 2 --seq 48 --model";
    Path model = windowedModel(folder.resolve("model"));
    Map<String, Object> report = json(QUICK + "--strategies off,ulysses,colai" + job, model);

    assertThat(column(report, "status")).containsExactly("ok", "ok", "unsupported");
    assertThat(column(report, "tokens")).startsWith(192.0, 96.0);
    assertThat(report.get("/points/2/reason")).asString().contains("colai", "window 15,0");
    assertThat(report.get("/workload")).asString().contains("a window of 16", "recompute");
    assertThat(number(report, 0, "allToAllShare")).isZero();
    Cli train = Cli.run("train --json --steps 1" + job, model).succeeded();
    assertThat(number(report, 1, "peakBytes"))
        .isCloseTo(train.number("/peakBytes"), withinPercentage(5));
  }

  @Test
  void predictionsFollowEachPointsSchemeAndDataGroups() throws IOException {
    Hardware hardware = Hardware.named("h100");
    Path model = windowedModel(folder.resolve("model"));
    ExecutionConfig execution = new MemoryOptions().execution(1, SweepVariant.OFF.scheme(), false);
    var shape = AttentionShape.of(DType.F32, 1, 2, 8);
    Map<String, SweepWorkload> workloads =
        Map.of(
            "--heads 2 --dim 8",
            new AttentionSweepWorkload(shape, AttentionOptions.causal(), 0),
            "--model " + model,
            TrainingSweepWorkload.open(model, DType.F32, 1, execution, 0));

    workloads.forEach(
        (job, workload) -> {
          Map<String, Object> report =
              json(QUICK + "--ranks 2 --lengths 256 --strategies off,megatron " + job);
          PointCost off = workload.predict(hardware, new SweepPoint(SweepVariant.OFF, 2, 256));
          PointCost on =
              workload.predict(
                  hardware, new SweepPoint(SweepVariant.of(Strategy.MEGATRON), 2, 256));
          assertThat(off.exchangeSeconds()).isZero();
          assertThat(on.exchangeSeconds()).isPositive();
          assertThat((double) off.peakBytes())
              .isCloseTo(number(report, 0, "peakBytes"), withinPercentage(15));
          assertThat((double) on.peakBytes())
              .isCloseTo(number(report, 1, "peakBytes"), withinPercentage(15));
        });
  }

  @Test
  void warmsUpBeforeThePointsAndTakesTheStepsAskedFor() {
    var passes = new AtomicInteger();
    Cli.run(
            false,
            SYSTEM,
            watching((name, _) -> passes.addAndGet(name.equals("dq") ? 1 : 0)),
            "compare --no-predictions --warm-up 1e-9 --repeat 3 --strategies off --ranks 1"
                + " --lengths 8 --heads 1 --dim 8 -o",
            folder)
        .succeeded();
    assertThat(passes).hasValue(2 + 3);
  }

  @Test
  void pointsThatCannotFitOrRunHaveAReasonAndTheSweepGoesOn() {
    String points = "--strategies off,usp,ulysses --ring-size 3 --lengths 64,1M --memory-limit 1M";
    Cli run = Cli.run(SMALL + points + " -o", folder).succeeded();

    assertThat(run.out())
        .containsPattern("usp +2 +64 +unsupported\\R+ulysses +2 +64 .* KiB +[0-9.]+%")
        .containsPattern("ulysses +2 +1,048,576 +out of memory")
        .contains("--memory-limit is 1.00 MiB", "The ring size is 3")
        .contains(folder.resolve("compare.html").toString());
  }

  @Test
  void aPointBeyondTheMachinesMemoryIsOutOfMemory() {
    Map<String, Object> report = json(SMALL + "--strategies ring --lengths 1T,1000000T");
    assertThat(column(report, "status")).containsExactly("out of memory", "out of memory");
    assertThat(report.get("/points/0/reason")).asString().contains("is available");
  }

  @Test
  void aPoolThatRefusesInMidStepCostsOnlyThatPoint() {
    checkRefusalInMidStep("--device cpu");
  }

  @Test
  @NeedsGpu
  void aGpuHasItsMemoryBackAfterARefusal() {
    checkRefusalInMidStep("--device cuda --dtype bf16");
  }

  /** Only the kernel of "off" gets both heads, and it then allocates more than the limit. */
  private void checkRefusalInMidStep(String device) {
    var greedy =
        watching(
            (name, tensor) -> {
              if (name.equals("dq") && tensor.size(2) == 2) {
                try (var arena = TensorArena.on(tensor.device())) {
                  var _ = arena.allocate(DType.U8, 1L << 30);
                }
              }
              return 0;
            });
    String command =
        SMALL
            + device
            + " --json --lengths 16 --strategies ulysses,off,megatron --memory-limit 64M";
    Map<String, Object> report =
        Cli.run(false, SYSTEM, greedy, command + " -o", folder).succeeded().json();

    assertThat(column(report, "status")).containsExactly("ok", "out of memory", "ok");
    assertThat(report.get("/points/1/reason")).asString().contains("Cannot allocate", "shorter");
    Map<String, Object> alone = json(SMALL + device + " --lengths 16 --strategies megatron");
    assertThat(number(report, 2, "peakBytes")).isLessThanOrEqualTo(number(alone, 0, "peakBytes"));
  }

  @Test
  void aWrongResultEndsTheSweepAndKeepsThePointsBeforeIt() throws IOException {
    var wrongAt32 =
        watching((name, tensor) -> name.equals("dk") && tensor.size(1) == 32 ? tensor.fill(9) : 0);
    Cli run =
        Cli.run(
            false, SYSTEM, wrongAt32, SMALL + "--strategies ulysses --lengths 16,32 -o", folder);

    assertThat(run.status()).isEqualTo(1);
    assertThat(run.err()).contains("failed after 1 of 2 points", "float64");
    assertThat(Files.readAllLines(folder.resolve("compare.csv"))).hasSize(2);
  }

  @Test
  void aModelsNameStaysInThePagesData() throws IOException {
    Path model = windowedModel(folder.resolve("<!--<script>{{library}}$1</script>"));
    var _ = json(QUICK + "--strategies off --ranks 1 --lengths 2 --model", model);

    String page = Files.readString(folder.resolve("compare.html"));
    assertThat(page.split("(?i)<script|</script|<!--", -1)).as("three scripts").hasSize(7);
    String data = page.split("<script id=\"data\"[^>]*>|</script>", -1)[1];
    assertThat(Cli.flatten(data)).containsEntry("/model", model.toString());
  }

  @Test
  void processesSweepTogetherAndAreHeldToTheLimit() throws Exception {
    Path model = windowedModel(folder.resolve("model"));
    String command = QUICK + "--device cpu --strategies off,ulysses --lengths 512";
    double peak = number(json(command + " --ranks 2 --model", model), 0, "peakBytes");
    // Close enough for the estimate to let off run, so that only its peak can refuse it.
    long limit = (long) (0.95 * peak);

    Map<String, Object> report =
        new OtherJvm(folder)
            .under(Mpirun.of(MpiFamily.MPICH), 2)
            .run(
                Main.class,
                command + " --json",
                "--model",
                model,
                "--memory-limit",
                limit,
                "-o",
                folder + "/a")
            .succeeded()
            .json();

    assertThat(column(report, "status")).containsExactly("out of memory", "ok");
    assertThat(report.get("/points/0/reason")).asString().startsWith("A rank took");
    assertThat(folder.resolve("a/compare.html")).content().contains("2 processes of");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "--strategies ulysses,nope | 'nope' is not available | off, ulysses, ring",
        "--strategies , | --strategies is an empty list | off,ulysses",
        "--lengths 1K,0 | '0' is not a positive | 4K",
        "--ranks 2,2000 | ranks is 2000 | 1 to 1024",
        "--strategies ring --ring-size 2 | --ring-size is given | Add usp",
        "--strategies ring --head-groups 2 | --head-groups is given | allgather",
        "--strategies off --contiguous | --contiguous is given | ring or usp",
        "--recompute | --recompute is about training | Add --model",
        "--data-parallel 2 | Unknown option | --help",
        "--heads 6 --kv-heads 4 | --kv-heads is 4 | divide",
        "--warm-up -1 | --warm-up is -1 | 0 for none",
        "--model missing | no model at missing | config.json",
        "--model missing --window 3,0 | --window cannot go with --model | Leave out",
        "--model missing --dtype f16 | --dtype is f16 | bf16",
        "--model missing --lengths 1,8 | --lengths has 1 | 2 or more",
        "--model missing --lengths 2G | --lengths has 2147483648 | at most 1G",
        "--model missing --zero 4 | --zero is 4 | 0, 1, 2 and 3"
      },
      quoteCharacter = '"')
  void refusesBeforeAnyWork(String options, String problem, String wayOut) {
    Cli.run("compare " + options + " -o", folder).refused(problem, wayOut);
    assertThat(folder).isEmptyDirectory();
  }

  private Map<String, Object> json(String command, Object... more) {
    Object[] rest = Stream.concat(Stream.of(more), Stream.of("--json", "-o", folder)).toArray();
    return Cli.run(command, rest).succeeded().json();
  }

  private static List<Object> column(Map<String, Object> report, String name) {
    return report.entrySet().stream()
        .filter(field -> field.getKey().matches("/points/\\d+/" + name))
        .map(Map.Entry::getValue)
        .toList();
  }

  private static double number(Map<String, Object> report, int point, String name) {
    return (double) report.get("/points/" + point + "/" + name);
  }

  private static BiFunction<Device, LongConsumer, LocalAttention> watching(
      BiFunction<String, Tensor, Object> watcher) {
    return (device, _) ->
        new AlteredKernel(device) {
          @Override
          public void alter(String name, Tensor tensor) {
            var _ = watcher.apply(name, tensor);
          }
        };
  }

  private static Path windowedModel(Path model) throws IOException {
    Files.writeString(
        Files.createDirectories(model).resolve("config.json"),
        """
        {"model_type": "mistral", "vocab_size": 256, "hidden_size": 16, "intermediate_size": 32,
         "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2,
         "sliding_window": 16}
        """);
    return model;
  }
}
