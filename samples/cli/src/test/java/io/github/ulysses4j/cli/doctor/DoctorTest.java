package io.github.ulysses4j.cli.doctor;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.attend.AlteredKernel;
import io.github.ulysses4j.cli.console.SystemInfo;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;

class DoctorTest {
  @Test
  void doctorDescribesTheMachine() {
    assertThat(Cli.run("doctor").succeeded().out())
        .contains(Runtime.version().toString(), "Processor", "Threads", "Kernel", "available")
        .contains("passed");
    assertThat(Cli.run("doctor --json").succeeded().json())
        .containsEntry("/selfCheck/passed", "true")
        .containsKeys("/jdk", "/processor", "/threads", "/vectorBits", "/availableBytes");
  }

  @Test
  @NeedsGpu(nccl = true, cublas = true)
  void doctorListsTheGpusAndTheirLibraries() {
    assertThat(Cli.run("doctor").succeeded().out())
        .contains(Cuda.device(0).name(), Cuda.library().version(), "NCCL", "cuBLAS", "run on GPU 0")
        .doesNotContain("Missing");
    assertThat(Cli.run("doctor --json").succeeded().json())
        .containsEntry("/gpus/0/name", Cuda.device(0).name())
        .containsEntry("/libraries/2/version", Nccl.library().version())
        .containsEntry("/cudaKernels", "true");
  }

  @Test
  void doctorStillReportsWhenItsSelfCheckFails() {
    Cli run =
        Cli.run(
            false,
            new SystemInfo(Path.of("/")),
            (on, _) -> AlteredKernel.scaling(on, "dq", 2),
            "doctor --json");
    assertThat(run.status()).isEqualTo(1);
    assertThat(run.json()).containsEntry("/selfCheck/passed", "false").containsKey("/jdk");
  }

  @Test
  @NeedsGpu
  void doctorChecksTheGpu() {
    assertThat(Cli.run("doctor --device auto --ranks 2 --json").succeeded().json())
        .containsEntry("/selfCheck/device", "cuda")
        .containsEntry("/selfCheck/passed", "true");
  }
}
