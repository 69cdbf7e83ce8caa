package io.github.ulysses4j.gpucheck;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.gpucheck.process.ChildJson;
import io.github.ulysses4j.gpucheck.process.ChildProcesses;
import io.github.ulysses4j.gpucheck.process.Jvm;
import io.github.ulysses4j.gpucheck.process.ProcessResult;
import io.github.ulysses4j.gpucheck.step.JUnitSuite;
import io.github.ulysses4j.memory.CudaDevice;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.api.io.TempDir;

/** Runs one process per rank over NCCL. The ranks share one GPU if there are too few GPUs. */
@NeedsGpu(nccl = true, cublas = true)
class NcclRanksTest {
  /** The tests with four JVMs are slow, so only the GPU check and its rehearsal run them. */
  private static final String IN_THE_BUNDLE = JUnitSuite.AS_HARDWARE;

  private static final int KILLED = 128 + 9;

  /** By default NCCL would also look for InfiniBand, and for NVLink between the pretended hosts. */
  private static final Map<String, String> SOCKETS_ONLY =
      Map.of(
          "NCCL_NET", "Socket",
          "NCCL_NET_PLUGIN", "none",
          "NCCL_IB_DISABLE", "1",
          "NCCL_MNNVL_ENABLE", "0",
          "NCCL_NVLS_ENABLE", "0",
          "NCCL_CUMEM_HOST_ENABLE", "0");

  @TempDir Path folder;

  @Test
  void eachStrategyOnTwoRanksMatchesOneRankOnTheCpu() throws Exception {
    compareOn(2);
  }

  @Test
  @EnabledIfSystemProperty(named = IN_THE_BUNDLE, matches = "true")
  void eachStrategyOnFourRanksMatchesOneRankOnTheCpu() throws Exception {
    compareOn(4);
  }

  @Test
  @EnabledIfSystemProperty(named = IN_THE_BUNDLE, matches = "true")
  void trainingWithZero3MatchesOneRank() throws Exception {
    Path model = folder.resolve("config.json");
    Files.writeString(
        model,
        """
        {"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 32, "intermediate_size": 40,
         "num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": 50}
        """);
    int[] ids = new Random(1).ints(24, 0, 50).toArray();
    Path data =
        Files.writeString(
            folder.resolve("row.jsonl"), "{\"input_ids\": " + Arrays.toString(ids) + "}\n");
    String words = "train --device cuda --dtype f32 --seq 24 --steps 2 --lr 1e-2 --json ";
    Jvm jvm = Jvm.forTests();

    var alone = steps(launch(1, jvm.ulysses(words + "--ranks 1 --model", model, "--data", data)));
    var sharded = steps(launch(4, jvm.ulysses(words + "--zero 3 --model", model, "--data", data)));

    assertThat(sharded).hasSize(2).hasSameSizeAs(alone);
    assertThat(ChildJson.number(sharded.getLast(), "zeroSeconds")).isPositive();
    for (int step = 0; step < alone.size(); step++) {
      for (String field : List.of("loss", "gradNorm")) {
        assertThat(ChildJson.number(sharded.get(step), field))
            .as("%s of step %d", field, step + 1)
            .isCloseTo(ChildJson.number(alone.get(step), field), withinPercentage(0.01));
      }
    }
  }

  @Test
  @EnabledIfSystemProperty(named = IN_THE_BUNDLE, matches = "true")
  void aKilledRankEndsTheOthers() throws Exception {
    var exits = new ArrayList<>(launch(4, Jvm.forTests().command(NcclRank.class, "kill")));
    assertThat(exits.remove(NcclRank.VICTIM).problem()).contains("status " + KILLED);
    assertThat(exits)
        .allSatisfy(
            exit -> {
              assertThat(exit.problem())
                  .as(exit.err())
                  .contains("status " + NcclRank.PEER_LOST + ".");
              assertThat(exit.out()).contains(NcclRank.FIRST_STEP_DONE);
            });
  }

  private void compareOn(int ranks) throws Exception {
    assertThat(launch(ranks, Jvm.forTests().command(NcclRank.class, "compare")))
        .allSatisfy(NcclRanksTest::assertSucceeded);
  }

  private static List<Map<String, Object>> steps(List<ProcessResult> exits) {
    assertThat(exits).allSatisfy(NcclRanksTest::assertSucceeded);
    return ChildJson.objectsIn(exits.getFirst().out());
  }

  private static void assertSucceeded(ProcessResult exit) {
    assertThat(exit.problem()).as("%s%s", exit.err(), exit.out()).isEmpty();
  }

  /** Starts the ranks as torchrun would, and waits for them all. */
  private List<ProcessResult> launch(int ranks, List<String> command) throws Exception {
    Path logs = Files.createTempDirectory(folder, "ranks");
    Duration limit = NcclRank.isEmulated() ? Duration.ofMinutes(10) : Duration.ofSeconds(70);
    try (var pool = Executors.newFixedThreadPool(ranks);
        var children = new ChildProcesses(logs)) {
      var tasks = new ArrayList<Callable<ProcessResult>>();
      for (int rank = 0; rank < ranks; rank++) {
        String name = "rank-" + rank;
        Map<String, String> variables = ranks == 1 ? Map.of() : variables(rank, ranks, logs);
        tasks.add(() -> children.run(name, command, variables, limit));
      }
      var exits = new ArrayList<ProcessResult>();
      for (Future<ProcessResult> task : pool.invokeAll(tasks)) {
        exits.add(task.get());
      }
      if (!NcclRank.isEmulated()) {
        exits.forEach(exit -> System.err.println(exit.out() + exit.err())); // for the archive
      }
      return exits;
    }
  }

  private static Map<String, String> variables(int rank, int ranks, Path rendezvous) {
    var variables = new HashMap<String, String>();
    variables.put("RANK", "" + rank);
    variables.put("WORLD_SIZE", "" + ranks);
    variables.put("LOCAL_RANK", "" + rank);
    variables.put("LOCAL_WORLD_SIZE", "" + ranks);
    variables.put("ULYSSES4J_RENDEZVOUS_DIR", rendezvous.toString());
    variables.put("NCCL_SOCKET_IFNAME", "lo");
    variables.put("NCCL_RAS_ENABLE", "0"); // or NCCL would listen on a port
    if (Boolean.getBoolean(IN_THE_BUNDLE)) {
      // In the GPU check, the working folder is the log folder, which is archived even after a
      // hang.
      variables.put("NCCL_DEBUG", "INFO");
      variables.put(
          "NCCL_DEBUG_FILE", Path.of("nccl-" + rank + ".%p.log").toAbsolutePath().toString());
    }
    if (NcclRank.isEmulated()) {
      // The emulator's problems are too small to repay the optimizing compiler.
      variables.put("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1");
    }
    if (CudaDevice.count() < ranks) {
      // NCCL refuses two ranks on one GPU of one host, so each rank claims a host of its own.
      variables.put("NCCL_HOSTID", "rank-" + rank);
      variables.put(
          "CUDA_VISIBLE_DEVICES",
          System.getenv().getOrDefault("CUDA_VISIBLE_DEVICES", "0").replaceAll(",.*", ""));
      variables.putAll(SOCKETS_ONLY);
    }
    return variables;
  }
}
