package io.github.ulysses4j.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.cli.attend.PyTorchCase;
import java.io.IOException;
import java.nio.file.Path;
import java.util.EnumSet;
import java.util.List;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Runs every PyTorch case on a GPU. The GPU check starts it by name; Maven skips it, since the name
 * does not end in Test.
 */
@NeedsGpu
abstract class ReferenceCases {
  private final int ranks;

  @TempDir Path folder;

  ReferenceCases(int ranks) {
    this.ranks = ranks;
  }

  static List<Arguments> runs() throws IOException {
    var onGpus = EnumSet.complementOf(EnumSet.of(Strategy.COLAI));
    return PyTorchCase.all().stream()
        .flatMap(each -> onGpus.stream().map(by -> Arguments.of(each, by)))
        .toList();
  }

  @ParameterizedTest(name = "{0}, {1}")
  @MethodSource("runs")
  void matchesPyTorch(PyTorchCase each, Strategy strategy) throws IOException {
    Path output = folder.resolve("out.safetensors");
    String command = "attend --device cuda --json " + each.arguments();
    Cli run =
        Cli.run(command, each.input(), "-o", output, "--strategy", strategy, "--ranks", ranks);
    assertThat(run.succeeded().json().get("/kernel")).asString().startsWith("cuda");
    each.assertMatches(Tensors.read(output));
  }

  static final class OnOneRank extends ReferenceCases {
    OnOneRank() {
      super(1);
    }
  }

  static final class OnFourRanks extends ReferenceCases {
    OnFourRanks() {
      super(4);
    }
  }
}
