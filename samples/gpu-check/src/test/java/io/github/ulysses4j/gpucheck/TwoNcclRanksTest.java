package io.github.ulysses4j.gpucheck;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.bindings.nccl.Nccl;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Processes;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.nio.file.Path;
import java.time.Duration;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Executors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Attention over NCCL between two processes, which share the GPU if there is only one. */
@NeedsGpu(nccl = true)
class TwoNcclRanksTest {
  private static final int FIRST_NCCL_TO_SHARE_A_GPU = 23000;
  private static final int SEQ = 75;
  private static final int SEQ_AXIS = 1;
  private static final int HEADS = 2;
  private static final int DIM = 16;

  @Test
  void eachStrategyMatchesOneRankOnTheCpu(@TempDir Path folder) throws Exception {
    var variables = new HashMap<>(Map.of("NCCL_SOCKET_IFNAME", "lo"));
    if (CudaDevice.count() == 1) {
      assumeTrue(
          Nccl.version() >= FIRST_NCCL_TO_SHARE_A_GPU,
          "Two ranks on one GPU need NCCL 2.30, and this is " + Nccl.library().version() + ".");
      variables.put("NCCL_MULTI_RANK_GPU_ENABLE", "1");
      variables.put("NCCL_MAX_CTAS", "2"); // both ranks' kernels must fit on the GPU at once
    }
    Duration limit = Duration.ofMinutes(Emulator.isActive() ? 10 : 2);
    try (var pool = Executors.newFixedThreadPool(2);
        var children = new Children(folder)) {
      var ranks =
          Stream.of("0", "1")
              .map(
                  rank -> {
                    var command = Children.java(TwoNcclRanksTest.class, rank, folder.toString());
                    return pool.submit(() -> children.run(rank, command, variables, limit));
                  })
              .toList();
      assertThat(List.of(ranks.get(0).get(), ranks.get(1).get()))
          .allSatisfy(exit -> assertThat(exit.problem()).as(exit.out() + exit.err()).isEmpty());
    }
  }

  /** One rank. It takes its number, and the folder in which the two meet. */
  public static void main(String[] arguments) {
    int rank = Integer.parseInt(arguments[0]);
    var processes = Processes.defaults().withTimeout(Duration.ofMinutes(1));
    try (var host = TensorArena.on(Device.cpu());
        var device = CudaDevice.open(rank % CudaDevice.count());
        var world = processes.connect(device, rank, 2, Path.of(arguments[1]), "check");
        var arena = TensorArena.on(device)) {
      List<Tensor> expected = Ranks.call(1, one -> step(Strategy.ULYSSES, one, host)).getFirst();
      for (Strategy strategy : EnumSet.complementOf(EnumSet.of(Strategy.COLAI))) {
        List<Tensor> actual = step(strategy, world, arena);
        TokenLayout layout = SequenceParallelAttention.of(strategy, world).layout(SEQ);
        for (int i = 0; i < expected.size(); i++) {
          float[] mine = layout.shard(expected.get(i), SEQ_AXIS, rank, host).toFloatArray();
          assertThat(actual.get(i).toFloatArray())
              .as("%s, result %d of out, dq, dk and dv", strategy, i)
              .containsExactly(mine, within(1e-5f));
        }
      }
    }
    if (Emulator.isActive()) {
      assertThat(Emulator.takeReports()).isEmpty();
    }
  }

  /** Returns this rank's out, dq, dk and dv. */
  private static List<Tensor> step(Strategy strategy, Communicator world, TensorArena arena) {
    var attention = SequenceParallelAttention.of(strategy, world);
    TokenLayout layout = attention.layout(SEQ);
    List<Tensor> in =
        Stream.of(1, 2, 3, 4)
            .map(seed -> layout.shard(random(seed), SEQ_AXIS, world.rank(), arena))
            .toList();
    var causal = AttentionOptions.causal();
    try (var pass = attention.forward(in.get(0), in.get(1), in.get(2), layout, causal, arena)) {
      Gradients gradients = pass.backward(in.get(3));
      return List.of(pass.out(), gradients.dq(), gradients.dk(), gradients.dv());
    }
  }

  private static Tensor random(long seed) {
    var random = new Random(seed);
    var values = new float[SEQ * HEADS * DIM];
    for (int i = 0; i < values.length; i++) {
      values[i] = random.nextFloat(-1, 1);
    }
    return Tensor.wrap(values, 1, SEQ, HEADS, DIM);
  }
}
