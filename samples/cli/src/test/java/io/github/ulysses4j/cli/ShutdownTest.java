package io.github.ulysses4j.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.bindings.mpi.MpiFamily;
import io.github.ulysses4j.bindings.testing.Mpirun;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.RankRunner;
import io.github.ulysses4j.collectives.Placement;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Optional;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import picocli.CommandLine;

/**
 * A command's thread keeps running after a signal, while the JVM shuts down. These tests put work
 * in that state by running it inside a shutdown hook.
 */
class ShutdownTest {
  @TempDir Path folder;

  @Test
  void trainingThatStartsAfterASignalReportsTheSignal() throws Exception {
    Cli run =
        new OtherJvm(folder)
            .run(
                CommandInHook.class,
                "train --device cpu --ranks 1 --seq 24 --steps 1 --model",
                new TinyTraining(folder).config());
    assertThat(run.err()).contains("A signal told the process to end.");
  }

  @Test
  void aSignalBetweenTwoCallsStopsTheProcess() throws Exception {
    Cli run =
        new OtherJvm(folder)
            .under(Mpirun.of(MpiFamily.MPICH), 2)
            .run(CallInHook.class, "--device CPU");
    assertThat(run.out()).as(run.err()).contains(Failures.Stopped.class.getName());
  }

  private static void duringShutdown(Runnable work) {
    Runtime.getRuntime().addShutdownHook(new Thread(work));
    System.exit(0);
  }

  static final class CommandInHook {
    private CommandInHook() {}

    public static void main(String[] args) {
      duringShutdown(() -> Main.run(CommandEnvironment.ofProcess(Optional.empty()), args));
    }
  }

  static final class CallInHook {
    private CallInHook() {}

    public static void main(String[] args) throws IOException {
      RankRunner runner =
          RankRunner.open(
              CommandEnvironment.ofProcess(Placement.fromEnvironment()),
              CommandLine.populateCommand(new CommonOptions(), args));
      duringShutdown(
          () -> {
            try {
              runner.run(_ -> {});
            } catch (IOException | RuntimeException e) {
              System.out.println(e.getClass().getName());
            }
          });
    }
  }
}
