package io.github.ulysses4j.basics;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.util.List;
import java.util.Locale;
import java.util.function.Consumer;
import org.junit.jupiter.api.Test;

class SamplesTest {
  static final List<String> FIRST_OUTPUT = List.of("out[1023] = 511.5", "dv[1023] = 1/1024");

  @Test
  void ulyssesAveragesTheEarlierPositions() {
    assertThat(outputOf(Sample01Ulysses::main)).isEqualTo(FIRST_OUTPUT);
  }

  @Test
  void ringKeepsToTheDocumentAndTheWindow() {
    assertThat(outputOf(Sample02PackedRing::main))
        .containsExactly(
            "out[99] = 91.0, the mean of 83..99",
            "out[100] = 100.0, a document's first token",
            "out[135] = 132.5, the mean of 130..135");
  }

  @Test
  void gradientsLandInTheCallersPackedMemory() {
    assertThat(outputOf(Sample03OwnMemory::main))
        .containsExactly(
            "token 127: out = 63.5, dv = 0.6990", "token 255: out = 127.5, dv = 0.0039");
  }

  @Test
  void aCachedTokenSeesThePagesOfAllRanks() {
    assertThat(outputOf(Sample12KvCache::main))
        .containsExactly("out[2047] = 1023.5", "256 KiB of the 1024 are on rank 0");
  }

  @Test
  void ownKernelSeesTheWholeSequence() {
    assertThat(outputOf(Sample04OwnKernel::main))
        .containsExactly("token 31: out = 15.5", "token 63: out = 31.5");
  }

  @Test
  @NeedsGpu
  void cudaKernelScalesEveryElement() {
    assertThat(outputOf(Sample05CudaKernel::main)).containsExactly("x[999] = 499.5");
  }

  @Test
  @NeedsGpu(cublas = true)
  void gemmComputesARowMajorLinearLayer() {
    assertThat(outputOf(Sample06Gemm::main))
        .containsExactly("y = [1.0, 2.0, 3.0, 6.0, 4.0, 5.0, 6.0, 15.0]");
  }

  @Test
  @NeedsGpu(devices = 4, nccl = true)
  void allToAllTransposesTheRanksValues() {
    assertThat(outputOf(Sample07AllToAll::main))
        .containsExactly(
            "rank 0 received [0, 10, 20, 30]",
            "rank 1 received [1, 11, 21, 31]",
            "rank 2 received [2, 12, 22, 32]",
            "rank 3 received [3, 13, 23, 33]");
  }

  @Test
  @NeedsGpu(nccl = true)
  void allGpusAverageTheParities() {
    assertThat(outputOf(_ -> Sample08AllGpus.main(new String[] {"64"})))
        .hasSize(3)
        .startsWith("out[63] = 0.50", "dv[63] = 1/64");
  }

  @Test
  void pipelineTensorAndSequenceParallelismMatchOneRank() {
    assertThat(outputOf(Sample09Mesh::main))
        .containsExactly(
            "output: as on one rank",
            "input gradient: as on one rank",
            "QKV weight gradients: as on one rank",
            "output weight gradients: as on one rank");
  }

  @Test
  @NeedsGpu
  void resultFollowsOnTheCallersStream() {
    assertThat(outputOf(Sample10OwnStream::main)).containsExactly("out[99] = 49.5");
  }

  @Test
  void ownTransportCarriesBothPasses() {
    assertThat(outputOf(Sample11OwnTransport::main))
        .containsExactly(
            "rank 0: out = 49.5, dv = 1.1053",
            "rank 1: out = 99.5, dv = 0.4096",
            "rank 2: out = 149.5, dv = 0.0033");
  }

  private static List<String> outputOf(Consumer<String[]> sample) {
    PrintStream out = System.out;
    Locale locale = Locale.getDefault(Locale.Category.FORMAT);
    var captured = new ByteArrayOutputStream();
    Locale.setDefault(Locale.Category.FORMAT, Locale.ROOT);
    System.setOut(new PrintStream(captured, true, UTF_8));
    try {
      sample.accept(new String[0]);
    } finally {
      System.setOut(out);
      Locale.setDefault(Locale.Category.FORMAT, locale);
    }
    return captured.toString(UTF_8).lines().toList();
  }
}
