package io.github.ulysses4j.cli.ranks;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.cli.Cli;
import io.github.ulysses4j.cli.Main;
import io.github.ulysses4j.cli.OtherJvm;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.nio.file.Path;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A kernel that does not run must never pass for a very fast one. */
@NeedsGpu
class PackagedKernelsTest {
  @TempDir Path folder;

  @Test
  void kernelsFromAJarTurnValuesOfOneIntoAnOutputOfOnes() throws Exception {
    Cli run = new OtherJvm(folder).withKernelJar(_ -> true).run(AllOnes.class, "BF16").succeeded();
    assertThat(run.out().strip()).startsWith("cuda").endsWith(" gave [1.0]");
  }

  @Test
  void aJarWithoutTheAttentionKernelsThrows() throws Exception {
    Cli run =
        new OtherJvm(folder)
            .withKernelJar(name -> !name.startsWith("attention"))
            .run(AllOnes.class, "BF16");
    assertThat(run.status()).isNotZero();
    assertThat(run.out()).isEmpty();
    assertThat(run.err()).contains("The CUDA kernels are missing", "kernels/attention");
  }

  @Test
  void cudaWithoutKernelsIsRefused() throws Exception {
    new OtherJvm(folder)
        .withKernelJar(_ -> false)
        .run(Main.class, "attend --device cuda --seq 8")
        .refused("--device is cuda", "The CUDA kernels are missing", "--device cpu");
  }

  @Test
  void autoWithoutKernelsSaysWhyItUsesTheCpu() throws Exception {
    Cli run =
        new OtherJvm(folder).withKernelJar(_ -> false).run(Main.class, "attend --seq 8 --json");
    assertThat(run.succeeded().json()).containsEntry("/device", "cpu");
    assertThat(run.messages()).singleElement().asString().contains("on the CPU", "are missing");
  }

  /** Prints the kernel's name and the distinct values of an output that began as NaN. */
  static final class AllOnes {
    private AllOnes() {}

    public static void main(String[] args) {
      DType dtype = DType.valueOf(args[0]);
      long[] shape = {1, 150, 2, 64};
      try (var gpu = CudaDevice.open(0);
          var arena = TensorArena.on(gpu)) {
        Tensor zeros = arena.allocate(dtype, shape).fill(0);
        Tensor ones = arena.allocate(dtype, shape).fill(1);
        Tensor out = arena.allocate(dtype, shape).fill(Double.NaN);
        Tensor lse = arena.allocate(DType.F32, 1, 2, 150);
        LocalAttention kernel = LocalAttention.on(gpu);
        kernel.forward(
            AttentionCall.of(zeros, ones, ones, AttentionOptions.causal()),
            AttentionOutput.of(out, lse));
        float[] values = out.toFloatArray();
        var distinct = IntStream.range(0, values.length).mapToObj(i -> values[i]).distinct();
        System.out.println(kernel.name() + " gave " + distinct.toList());
      }
    }
  }
}
