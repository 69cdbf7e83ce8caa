package io.github.ulysses4j.cli.attend;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.console.SystemInfo;
import io.github.ulysses4j.memory.DType;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class SampledCheckTest {
  @TempDir Path folder;

  @ParameterizedTest
  @ValueSource(
      strings = {
        "--seq 1 --ranks 8",
        "--seq 3 --dim 1 --causal",
        "--seq 97 --dim 24 --heads 6 --kv-heads 2 --batch 3 --ranks 5",
        "--seq 130 --heads 2 --dim 256 --causal",
        "--seq 300 --heads 2 --window 17,4 --softcap 2 --dropout 0.3 --seed -5",
        "--seq 70 --heads 2 --window 0,0 --dropout 0.9",
        "--seq 70 --heads 2 --window 3,-1 --scale -4",
        "--seq 70 --heads 2 --scale 0"
      })
  void passesTheLibrarysKernel(String options) {
    for (String how : List.of("f32", "bf16", "f16", "bf16 --strategy ring")) {
      Cli run = Cli.run("attend --json " + options + " --dtype " + how).succeeded();
      assertThat(run.number("/check/queryRows")).isPositive();
      assertThat(run.number("/check/keyRows")).isPositive();
      assertThat(run.number("/check/errorOverTolerance")).as(how).isLessThan(0.6);
    }
  }

  @ParameterizedTest
  @CsvSource({
    "out, f32, 1.001", "dq, f32, 1.001", "dk, f32, 1.001", "dv, f32, 1.001", "lse, bf16, 1.001",
    "out, bf16, 1.05", "dq, f16, 1.02", "dv, bf16, 1.1", "out, f32, NaN", "dk, bf16, NaN"
  })
  void failsAWrongResultAndWritesNothing(String result, String dtype, float factor)
      throws IOException {
    Path output = Files.writeString(folder.resolve("out.safetensors"), "earlier");
    Cli run =
        Cli.run(
            false,
            new SystemInfo(folder),
            (device, _) -> AlteredKernel.scaling(device, result, factor),
            "attend --json --seq 100 --heads 4 --dim 16 --causal --dtype " + dtype,
            "-o",
            output);
    assertThat(run.status()).isEqualTo(1);
    assertThat(run.out()).isEmpty();
    assertThat(run.messages()).singleElement().asString().contains("against float64 failed");
    assertThat(output).hasContent("earlier");
  }

  @Test
  void samplesEveryShardEdgeOfALongJobAtASmallCost() {
    long seq = 1 << 20;
    var shape = AttentionShape.of(DType.BF16, 1, 4, 64);
    AttentionJob job =
        RandomInputs.job(shape, seq, AttentionOptions.causal(), 0, FileLayout.Order.BSHD);
    var reference = new Float64RowReference(job, (RandomInputs) job.inputs());
    var layout = TokenLayout.zigzag(seq, 4);
    double pairs = shape.visiblePairs(layout, job.options());

    SampledRows samples = SampledRows.pick(job, 0, layout, reference, pairs);

    for (long start = 0; start < seq; start += seq / 8) {
      assertThat(samples.queries())
          .extracting(Float64RowReference.Row::position)
          .contains(start, start + seq / 8 - 1);
    }
    assertThat(samples.keys()).isNotEmpty();
    assertThat(
            samples.queries().stream().mapToDouble(reference::queryCost).sum()
                + samples.keys().stream().mapToDouble(reference::keyCost).sum())
        .as("pairs, of which a core does a few million in a second")
        .isLessThan(4e7);
  }
}
