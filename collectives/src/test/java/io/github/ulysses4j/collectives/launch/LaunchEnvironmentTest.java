package io.github.ulysses4j.collectives.launch;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.github.ulysses4j.collectives.launch.LaunchEnvironment.Launcher;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class LaunchEnvironmentTest {
  private static final String TORCHRUN = "RANK=5 WORLD_SIZE=8 LOCAL_RANK=1";
  private static final String SRUN = "SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4 SLURM_LOCALID=0";

  @ParameterizedTest
  @CsvSource({
    TORCHRUN + ", TORCHRUN, 5, 8, 1",
    SRUN + ", SRUN, 2, 4, 0",
    SRUN + " " + TORCHRUN + ", TORCHRUN, 5, 8, 1",
    SRUN + " WORLD_SIZE=4 RANK=0, SRUN, 2, 4, 0",
    SRUN + " PMI_RANK=2 PMI_SIZE=4, SRUN, 2, 4, 0",
    SRUN + " PMI_RANK=6 PMI_SIZE=7 MPI_LOCALRANKID=3, MPICH, 6, 7, 3",
  })
  void readsTheInnermostLauncher(String text, Launcher launcher, int rank, int size, int local) {
    assertThat(launch(text))
        .extracting(
            LaunchEnvironment::launcher,
            LaunchEnvironment::rank,
            LaunchEnvironment::size,
            LaunchEnvironment::localRank)
        .containsExactly(launcher, rank, size, local);
  }

  @Test
  void aWorldOfOneNeedsNoOtherVariable() {
    assertThat(LaunchEnvironment.from(variables("WORLD_SIZE=1"))).isEmpty();
  }

  @Test
  void aBatchScriptIsNotARank() {
    assertThat(LaunchEnvironment.from(variables("SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_LOCALID=0")))
        .isEmpty();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "RANK=8 | RANK is \"8\", but it must be a whole number from 0 to 7",
        "RANK=x | RANK is \"x\"",
        "WORLD_SIZE=0 | WORLD_SIZE is \"0\", but it must be a whole number of at least 1",
        "LOCAL_RANK=-1 | LOCAL_RANK is \"-1\"",
      })
  void namesAVariableThatMakesNoSense(String change, String words) {
    assertThatIllegalStateException()
        .isThrownBy(() -> launch(TORCHRUN + " " + change))
        .withMessageContaining(words);
  }

  @Test
  void namesAVariableThatIsMissing() {
    assertThatIllegalStateException()
        .isThrownBy(() -> launch("WORLD_SIZE=2"))
        .withMessageContaining("RANK is not set");
  }

  @Test
  void jobsAndStepsHaveNamesOfTheirOwn() {
    assertThat(launch(TORCHRUN + " MASTER_PORT=1").job())
        .isNotEqualTo(launch(TORCHRUN + " MASTER_PORT=2").job());
    assertThat(launch(SRUN + " SLURM_JOB_ID=7 SLURM_STEP_ID=0").job())
        .isNotEqualTo(launch(SRUN + " SLURM_JOB_ID=7 SLURM_STEP_ID=1").job());
  }

  @Test
  void meetsInTheTemporaryDirectoryOnlyOnOneHost() {
    Path temporary = Path.of(System.getProperty("java.io.tmpdir"));
    assertThat(launch(TORCHRUN + " LOCAL_WORLD_SIZE=8").directory()).isEqualTo(temporary);
    assertThat(launch(SRUN + " SLURM_STEP_NUM_NODES=1").directory()).isEqualTo(temporary);
    assertThat(launch(SRUN + " SLURM_STEP_NUM_NODES=2").directory())
        .isEqualTo(Path.of("").toAbsolutePath());
    assertThat(launch(SRUN + " ULYSSES4J_RENDEZVOUS_DIR=shared").directory())
        .isEqualTo(Path.of("shared"));
  }

  @Test
  void picksTheGpuByLocalRankUnlessTheLauncherShowsOnlyOne() {
    LaunchEnvironment launch = launch(TORCHRUN + " LOCAL_RANK=3");
    assertThat(launch.gpuAmong(4)).isEqualTo(3);
    assertThat(launch.gpuAmong(1)).isZero();
    assertThatIllegalStateException()
        .isThrownBy(() -> launch.gpuAmong(2))
        .withMessageContaining("LOCAL_RANK is 3, but this process sees 2 GPUs");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        TORCHRUN + " LOCAL_WORLD_SIZE=2 | 2 | []",
        SRUN + " | 4 | []",
        SRUN + " SLURM_STEP_TASKS_PER_NODE=1(x2),2 SLURM_NODEID=1 PMI_RANK=2 | 1 | [MPICH]",
        SRUN
            + " SLURM_STEP_TASKS_PER_NODE=1(x2),2 SLURM_NODEID=2 PMIX_RANK=2 | 2 | [OPEN_MPI, MPICH]",
        "PMI_RANK=6 PMI_SIZE=7 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=3 | 3 | [MPICH]",
      })
  void readsHowManyShareTheHostAndWhichMpiFits(String text, int localSize, String families) {
    assertThat(launch(text).localSize()).isEqualTo(localSize);
    assertThat(launch(text).mpiFamilies()).hasToString(families);
  }

  private static LaunchEnvironment launch(String text) {
    return LaunchEnvironment.from(variables(text)).orElseThrow();
  }

  private static Map<String, String> variables(String text) {
    Map<String, String> variables = new HashMap<>();
    for (String pair : text.split(" ", -1)) {
      int equals = pair.indexOf('=');
      variables.put(pair.substring(0, equals), pair.substring(equals + 1));
    }
    return variables;
  }
}
