package io.github.ulysses4j.cli.ranks;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.TinyTraining;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * The choice depends on measured speeds, so these tests check what holds for any choice. The memory
 * limit keeps the calibration short.
 */
class AutoStrategyTest {
  private static final String ATTEND =
      "attend --json --seq 200 --heads 4 --kv-heads 1 --dim 8 --causal --window 9,0 --ranks 2";

  @TempDir Path folder;

  @Test
  void attendSaysWhatItChoseInOptionsThatRepeatIt() {
    Cli auto = Cli.run(ATTEND + " --strategy auto --memory-limit 1M").succeeded();
    assertThat(auto.json()).containsEntry("/check/passed", "true");
    String message = auto.messages().getFirst();
    assertThat(auto.messages()).hasSize(1);
    assertThat(message)
        .contains("auto chose " + auto.json().get("/strategy"), "GB/s", "predicted", "best other");

    Cli named = Cli.run(ATTEND + message.replaceFirst(".*, give(.*)\\.$", "$1")).succeeded();
    for (String field : new String[] {"/forwardBytesSent", "/backwardBytesSent", "/peakBytes"}) {
      assertThat(named.number(field)).as(field).isEqualTo(auto.number(field));
    }
  }

  @Test
  void trainGivesTheLossesOfAnyStrategyAndCountsNoProbeInItsPeak() {
    var training = new TinyTraining(folder);
    Cli auto = training.run("--json --steps 2 --ranks 2 --strategy auto --memory-limit 1M");
    assertThat(TinyTraining.losses(auto))
        .containsExactly(
            TinyTraining.losses(training.run("--json --steps 2 --ranks 1")), within(1e-5));
    assertThat(auto.messages()).anyMatch(line -> line.contains("auto chose"));
    assertThat(TinyTraining.each(auto, "/peakBytes")[0]).isLessThan(100_000);
  }

  @Test
  void oneRankMeasuresNothing() {
    assertThat(Cli.run("attend --seq 16 --causal --ranks 1 --strategy auto").succeeded().messages())
        .containsExactly("ulysses: --strategy auto chose ulysses, since no sequence is split.");
  }

  @Test
  void aContiguousRingSendsJustItsWindow() {
    assertThat(Cli.run(ATTEND + " --strategy ring --contiguous").number("/forwardBytesSent"))
        .isEqualTo(9 * 2 * 8 * Float.BYTES);
  }

  @Test
  void planMeasuresThisMachine() {
    String plan =
        "plan --json --hardware local --device cpu --gpus 2 --memory-limit 1M --dtype f32";
    Path config = new TinyTraining(folder).config();
    assertThat(Cli.run(plan + " --seq 1K --model", config).succeeded().json())
        .containsEntry("/hardware", "local")
        .containsEntry("/memoryBytes", (double) (1 << 20));
  }
}
