package io.github.ulysses4j.collectives.launch;

import static io.github.ulysses4j.bindings.mpi.MpiFamily.MPICH;
import static io.github.ulysses4j.bindings.mpi.MpiFamily.OPEN_MPI;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.github.ulysses4j.bindings.mpi.MpiFamily;
import io.github.ulysses4j.bindings.testing.Mpirun;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledIfSystemProperty;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Jobs of real processes under each mpirun. */
@Timeout(900)
class MpiTest {
  @ParameterizedTest
  @EnumSource
  void cpuRanksFindTheirLibraryAndEndQuietly(MpiFamily family) throws Exception {
    assertThat(succeed(job(family, 2, "cpu")))
        .contains("placed as rank 1 of 2, 1 of 2 on its host")
        .contains("rank 0 of 2 on cpu over MPI", "rank 1 of 2 on cpu over MPI")
        .hasLineCount(4);
  }

  @Test
  @NeedsGpu(devices = 2, nccl = true)
  void mpiDeliversTheIdOfNccl() throws Exception {
    assertThat(succeed(job(MPICH, 2, "any")))
        .contains("rank 0 of 2 on cuda:0 over NCCL", "rank 1 of 2 on cuda:1 over NCCL");
  }

  @Nested
  @EnabledIfSystemProperty(named = "ulysses4j.test.long", matches = "true")
  class Lengthy {
    @ParameterizedTest
    @EnumSource
    void meetsTheWholeContract(MpiFamily family) throws Exception {
      assertThat(succeed(Mpirun.of(family).javaJob(2, MpiContractProgram.class, "relayed")))
          .containsPattern("(\\d{3,}) of \\1 cases passed");
    }

    @ParameterizedTest
    @EnumSource
    void meetsTheContractWithAProcessForEachRank(MpiFamily family) throws Exception {
      assertThat(succeed(Mpirun.of(family).javaJob(8, MpiContractProgram.class, "apart")))
          .containsPattern("(\\d{2,}) of \\1 cases passed");
    }

    @ParameterizedTest
    @EnumSource
    @NeedsGpu(devices = 4, nccl = true)
    void fourGpusUseNccl(MpiFamily family) throws Exception {
      assertThat(succeed(job(family, 4, "any"))).contains("rank 3 of 4 on cuda:3 over NCCL");
    }

    @Test
    @NeedsGpu(emulator = true)
    void ranksThatShareAGpuUseMpi() throws Exception {
      ProcessBuilder job = job(MPICH, 2, "any");
      job.environment().put("CUDA_EMULATOR_DEVICES", "1");
      assertThat(succeed(job)).contains("rank 1 of 2 on cuda:0 over MPI");
    }

    @ParameterizedTest
    @EnumSource
    void leavesMpiToAHostThatInitialisedIt(MpiFamily family) throws Exception {
      assertThat(succeed(job(family, 2, "hosted", family.name())))
          .contains("size 2")
          .hasLineCount(4);
    }

    @Test
    void aSettingCanNameTheStandardAbi() throws Exception {
      Path library = Mpirun.of(MPICH).program().resolveSibling("../lib/libmpi_abi.so.1");
      assumeTrue(Files.exists(library), "This MPICH has no library with the standard ABI.");
      ProcessBuilder job = job(MPICH, 2, "hosted", "MPICH");
      job.environment().put("ULYSSES4J_MPI_LIBRARY", library.toString());
      assertThat(succeed(job)).contains("rank 1 of 2 on cpu over MPI", "libmpi_abi.so.1, size 2");
    }

    @Test
    void refusesTheLibraryOfAnotherLauncher() throws Exception {
      Path library = Mpirun.of(OPEN_MPI).program().resolveSibling("../lib/libmpi.so.40");
      assumeTrue(Files.exists(library), "Open MPI's library is not beside its launcher.");
      ProcessBuilder job = job(MPICH, 2, "cpu");
      job.environment().put("ULYSSES4J_MPI_LIBRARY", library.toString());
      assertThat(fail(job)).contains("The launcher started 2 processes", "sees 1");
    }

    @ParameterizedTest
    @EnumSource
    void aStoppedPeerIsNamedAndTheJobEnds(MpiFamily family) throws Exception {
      assertThat(fail(job(family, 4, "stop")))
          .contains("blames 1", "rank 1 gave no sign of life for 2 s");
    }

    @ParameterizedTest
    @EnumSource
    void aPeerThatStopsBeforeItsExitDoesNotHangTheJob(MpiFamily family) throws Exception {
      assertThat(fail(job(family, 2, "stopBeforeExit")))
          .contains("timed out in exit", "rank 1 gave no sign");
    }

    @ParameterizedTest
    @EnumSource
    void aRankThatThrowsEndsTheJobWithItsMessage(MpiFamily family) throws Exception {
      assertThat(fail(job(family, 2, "throw"))).contains("disk full", "Rank 1 returned or closed");
    }

    @ParameterizedTest
    @EnumSource
    void aRankThatThrowsBetweenWorldsEndsTheJobBeforeAnyTimeout(MpiFamily family) throws Exception {
      assertThat(fail(job(family, 2, "throwBetweenWorlds")))
          .contains("disk full", "a new world")
          .doesNotContain("timed out");
    }

    @ParameterizedTest
    @EnumSource
    void aBusyRankIsAwaitedBeyondTheTimeoutWithoutSpinning(MpiFamily family) throws Exception {
      assertThat(succeed(job(family, 2, "linger"))).contains("rank 0 finished");
    }

    @ParameterizedTest
    @EnumSource
    void carriesAViewOfMoreThanTwoGibibytes(MpiFamily family) throws Exception {
      assertThat(succeed(job(family, 2, "huge")))
          .contains("rank 1 of 2 has 2147582408 bytes, 0 wrong");
    }

    @ParameterizedTest
    @EnumSource
    void residentMemoryStaysFlat(MpiFamily family) throws Exception {
      assertThat(succeed(job(family, 2, "soak"))).contains("rank 1 of 2 grew by");
    }
  }

  private static ProcessBuilder job(MpiFamily family, int ranks, String... arguments) {
    return Mpirun.of(family).javaJob(ranks, MpiProgram.class, arguments);
  }

  private static String succeed(ProcessBuilder job) throws Exception {
    Mpirun.Result result = Mpirun.run(job);
    assertThat(result.status()).as(result.output()).isZero();
    return result.output();
  }

  private static String fail(ProcessBuilder job) throws Exception {
    Mpirun.Result result = Mpirun.run(job);
    assertThat(result.status()).as(result.output()).isNotZero();
    return result.output();
  }
}
