package io.github.ulysses4j.cli.attend;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.bindings.mpi.MpiFamily;
import io.github.ulysses4j.bindings.testing.Mpirun;
import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.Main;
import io.github.ulysses4j.cli.OtherJvm;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class AttendMpirunTest {
  @TempDir Path folder;

  @Test
  void processesWriteWhatThreadsDo() throws Exception {
    PyTorchCase each = PyTorchCase.named("f32-everything");
    String command = "attend --device cpu --json --strategy ring --ranks 2 " + each.arguments();
    Path ofThreads = folder.resolve("threads.safetensors");
    Path ofProcesses = folder.resolve("processes.safetensors");
    Path trace = folder.resolve("trace.json");

    Cli run =
        new OtherJvm(folder)
            .under(Mpirun.of(MpiFamily.MPICH), 2)
            .run(Main.class, command, each.input(), "-o", ofProcesses, "--trace", trace);
    Cli.run(command, each.input(), "-o", ofThreads).succeeded();

    assertThat(run.succeeded().json())
        .containsEntry("/transport", "mpi")
        .containsEntry("/processes", 2.0)
        .containsEntry("/threads", Math.max(1, Math.floor(processors() / 2.0)));
    assertThat(ofProcesses).hasSameBinaryContentAs(ofThreads);
    assertThat(Cli.computingRanks(trace)).containsExactlyInAnyOrder(0, 1);
  }

  @Test
  void badInputGivesOneMessage() throws Exception {
    Cli run =
        new OtherJvm(folder)
            .under(Mpirun.of(MpiFamily.OPEN_MPI), 2)
            .run(Main.class, "attend --ranks 3");
    assertThat(run.status()).as(run.err()).isEqualTo(2);
    assertThat(run.messages()).singleElement().asString().contains("--ranks is 3", "started 2");
  }

  private static int processors() {
    return Runtime.getRuntime().availableProcessors();
  }
}
