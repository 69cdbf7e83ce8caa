package io.github.ulysses4j.collectives.launch;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.RankProgram;
import io.github.ulysses4j.collectives.trace.TraceJson;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.Timeout.ThreadMode;
import org.junit.jupiter.api.io.TempDir;

/** Each rank is a JVM of its own, started with a launcher's variables. */
@Timeout(value = 120, threadMode = ThreadMode.SEPARATE_THREAD)
@NeedsGpu(devices = 2, nccl = true)
class SeparateProcessesTest {
  private static final Duration SHORT = Duration.ofSeconds(1);
  private static final Duration LONG = Duration.ofSeconds(100);

  private final List<Process> started = new ArrayList<>();

  @TempDir Path directory;

  @AfterEach
  void killWhatIsLeft() {
    started.forEach(Process::destroyForcibly);
  }

  @Test
  void torchrunRanksSumDespiteTheFilesOfAKilledJob() throws Exception {
    var stale =
        new FileRendezvous(
            directory, LaunchEnvironment.from(torchrun(0)).orElseThrow().job(), 2, LONG);
    Files.writeString(stale.answer, "2\n" + "00".repeat(128) + "\nan-old-word");
    Files.writeString(stale.request(1), "an-old-word");
    assertSums(start(torchrun(0), LONG, false), start(torchrun(1), LONG, false));
  }

  @Test
  void srunRanksSumAndWriteOneTrace(@TempDir Path traces) throws Exception {
    for (int rank = 0; rank < 2; rank++) {
      var variables = new HashMap<>(srun(rank));
      variables.put(RankProgram.TRACE_VARIABLE, traces.resolve(rank + ".json").toString());
      start(variables, LONG, false);
    }
    assertSums(started.getFirst(), started.getLast());
    assertThat(traces.toFile().list()).containsExactly("0.json");
    TraceJson trace = TraceJson.read(traces.resolve("0.json"));
    for (int rank = 0; rank < 2; rank++) {
      assertThat(trace.track(rank, "communication"))
          .extracting(TraceJson.Event::name)
          .containsExactly("agree", "allReduce");
    }
  }

  @Test
  void aKilledPeerEndsInAnException() throws Exception {
    Process survivor = start(torchrun(0), SHORT, false);
    Process victim = start(torchrun(1), SHORT, true);
    awaitJoin(victim);
    victim.destroyForcibly().waitFor();
    assertThat(outputOf(survivor, 1)).contains("failed: Rank 0").doesNotContain("sum ");
  }

  @Test
  void aLatePeerFailsAndSoDoesTheRankThatWaited() throws Exception {
    Process punctual = start(srun(0), SHORT, false);
    Process late = start(srun(1), SHORT, true);
    assertThat(outputOf(punctual, 1)).contains("Rank 0 timed out in agree", "1 s for rank 1");
    late.getOutputStream().close();
    assertThat(outputOf(late, 1)).contains("failed: Rank 1").doesNotContain("sum ");
  }

  private void assertSums(Process first, Process second) throws Exception {
    assertThat(outputOf(first, 0)).contains("rank 0 of 2 on cuda:0", "sum 3.0");
    assertThat(outputOf(second, 0)).contains("rank 1 of 2 on cuda:1", "sum 3.0");
    assertThat(directory).isEmptyDirectory();
  }

  private static Map<String, String> torchrun(int rank) {
    return Map.of("RANK", "" + rank, "LOCAL_RANK", "" + rank, "WORLD_SIZE", "2");
  }

  private static Map<String, String> srun(int rank) {
    return Map.of(
        "SLURM_PROCID", "" + rank,
        "SLURM_LOCALID", "" + rank,
        "SLURM_STEP_NUM_TASKS", "2",
        "SLURM_JOB_ID", "41",
        "SLURM_STEP_ID", "0");
  }

  private Process start(Map<String, String> variables, Duration timeout, boolean pause)
      throws IOException {
    var builder =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:TieredStopAtLevel=1",
                "--enable-native-access=ALL-UNNAMED",
                "-cp",
                System.getProperty("java.class.path"),
                RankProgram.class.getName(),
                String.valueOf(timeout.toMillis()),
                String.valueOf(pause))
            .redirectErrorStream(true);
    builder.environment().putAll(variables);
    builder.environment().put(LaunchEnvironment.DIRECTORY_VARIABLE, directory.toString());
    builder.environment().put("NCCL_SOCKET_IFNAME", "lo");
    started.add(builder.start());
    return started.getLast();
  }

  private static void awaitJoin(Process rank) {
    assertThat(rank.inputReader().lines().anyMatch(line -> line.startsWith("joined"))).isTrue();
  }

  private static String outputOf(Process rank, int exitStatus) throws InterruptedException {
    String output = String.join("\n", rank.inputReader().lines().toList());
    assertThat(rank.waitFor()).as(output).isEqualTo(exitStatus);
    return output;
  }
}
