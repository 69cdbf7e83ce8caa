package io.github.ulysses4j.cli.attend;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.Tensors;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** Runs each case with each strategy, on one rank count; the long check uses every rank count. */
class AttentionCasesTest {
  private static final boolean EVERY_SIZE = Boolean.getBoolean("ulysses4j.test.long");
  private static final List<Integer> SIZES = List.of(1, 2, 3, 4, 8);

  @TempDir Path folder;

  static List<Arguments> runs() throws IOException {
    List<PyTorchCase> cases = PyTorchCase.all();
    assertThat(cases).hasSize(33);
    var runs = new ArrayList<Arguments>();
    for (PyTorchCase each : cases) {
      for (Strategy strategy : Strategy.values()) {
        for (int ranks : EVERY_SIZE ? SIZES : List.of(SIZES.get(runs.size() % SIZES.size()))) {
          runs.add(Arguments.of(each, strategy, ranks));
        }
      }
    }
    return runs;
  }

  @ParameterizedTest(name = "{0}, {1} on {2}")
  @MethodSource("runs")
  void matchesPyTorch(PyTorchCase each, Strategy strategy, int ranks) throws IOException {
    Path output = folder.resolve("out.safetensors");
    String command = "attend " + each.arguments();
    Cli run =
        Cli.run(command, each.input(), "-o", output, "--strategy", strategy, "--ranks", ranks);
    if (strategy == Strategy.COLAI && !each.isPlain()) {
      run.refused("colai", "causal");
      assertThat(folder).isEmptyDirectory();
    } else {
      run.succeeded();
      each.assertMatches(Tensors.read(output));
    }
  }
}
