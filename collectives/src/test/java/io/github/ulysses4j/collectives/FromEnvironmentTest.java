package io.github.ulysses4j.collectives;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import java.util.Map;
import org.junit.jupiter.api.Test;

/** What {@link Processes#fromEnvironment} does where no other process is needed. */
class FromEnvironmentTest {
  @Test
  void withoutALauncherTheWorldHasOneRank() {
    try (var world = Processes.defaults().fromEnvironment(Map.of())) {
      world.agree("step");
      assertThat(world.size()).isOne();
    }
  }

  @Test
  void refusesCpuRanksWhereTheLauncherHasNoMpi() {
    var torchrun = Map.of("RANK", "5", "WORLD_SIZE", "8", "LOCAL_RANK", "1");
    assertThatIllegalStateException()
        .isThrownBy(() -> Processes.defaults().withCpu().fromEnvironment(torchrun))
        .withMessageContainingAll("rank 5 of 8", "no MPI", "mpirun or srun");
  }
}
