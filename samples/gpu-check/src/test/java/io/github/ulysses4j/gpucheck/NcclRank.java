package io.github.ulysses4j.gpucheck;

import static io.github.ulysses4j.gpucheck.workload.ResultCheck.distance;
import static io.github.ulysses4j.gpucheck.workload.ResultCheck.download;
import static io.github.ulysses4j.gpucheck.workload.ResultCheck.norm;
import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Processes;
import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.gpucheck.workload.ExpectedKernels;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.time.Duration;
import java.util.EnumSet;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;

/** The main class of one rank of {@link NcclRanksTest}. */
final class NcclRank {
  static final int VICTIM = 1;
  static final int PEER_LOST = 3;
  static final String FIRST_STEP_DONE = "The first step is done.";

  private static final int SEQ_AXIS = 1;
  private static final int HEADS = 4;
  private static final int KV_HEADS = 2;
  private static final Scheme ULYSSES = Scheme.of(Strategy.ULYSSES);

  /** Chosen so that, on a real GPU, messages are larger than NCCL's chunks. */
  private final int seq = isEmulated() ? 37 : 2051;

  private final int dim = isEmulated() ? 16 : 128;
  private final Communicator world;
  private final LocalAttention kernel;

  private NcclRank(Communicator world) {
    this.world = world;
    kernel = LocalAttention.on(world.device());
  }

  static boolean isEmulated() {
    return Cuda.device(0).name().contains("emulator");
  }

  /** The argument is {@code compare} or {@code kill}. The rank comes from torchrun's variables. */
  public static void main(String[] arguments) throws Exception {
    boolean kills = arguments[0].equals("kill");
    var processes = Processes.defaults().withGpu().withTimeout(Duration.ofSeconds(kills ? 20 : 60));
    try (var world = processes.fromEnvironment()) {
      if (kills) {
        new NcclRank(world).stepUntilAPeerIsLost();
      } else {
        new NcclRank(world).compare(BF16);
        new NcclRank(world).compare(F32);
      }
    } catch (RankFailedException e) {
      e.printStackTrace();
      System.exit(PEER_LOST);
    }
    if (Emulator.isActive()) {
      assertThat(Emulator.takeReports()).isEmpty();
    }
  }

  private void stepUntilAPeerIsLost() throws Exception {
    for (int step = 0; step < 10; step++) {
      try (var arena = TensorArena.on(world.device())) {
        step(ULYSSES, BF16, arena);
        world.synchronize();
      }
      if (step == 0) {
        System.out.println(FIRST_STEP_DONE);
      } else if (world.rank() == VICTIM) {
        new ProcessBuilder("sh", "-c", "kill -9 " + ProcessHandle.current().pid())
            .start()
            .waitFor();
      }
    }
  }

  private void compare(DType dtype) {
    try (var host = TensorArena.on(Device.cpu());
        var alone = Communicator.alone(Device.cpu());
        var arena = TensorArena.on(world.device())) {
      List<Tensor> expected = new NcclRank(alone).step(ULYSSES, F32, host);
      var strategies =
          dtype == BF16
              ? EnumSet.complementOf(EnumSet.of(Strategy.COLAI))
              : EnumSet.of(Strategy.ULYSSES, Strategy.RING, Strategy.USP);
      for (Strategy strategy : strategies) {
        Scheme scheme =
            strategy == Strategy.USP ? Scheme.of(strategy).withRingSize(2) : Scheme.of(strategy);
        List<Tensor> actual = step(scheme, dtype, arena);
        TokenLayout layout = scheme.layout(seq, world.size());
        for (int i = 0; i < expected.size(); i++) {
          double[] mine = download(layout.shard(expected.get(i), SEQ_AXIS, world.rank(), host));
          assertThat(distance(download(actual.get(i)), mine) / norm(mine))
              .as("%s in %s, result %d of out, dq, dk and dv", scheme, dtype, i)
              .isLessThan(dtype == BF16 ? 0x1p-7 : 1e-5);
        }
      }
      world.synchronize();
      boolean hopper =
          dtype == BF16 && Cuda.device(0).computeCapability() == 90 && !ExpectedKernels.isAmpere();
      assertThat(kernel.name()).isEqualTo(ExpectedKernels.nameOf(hopper));
    }
  }

  /** Returns this rank's out, dq, dk and dv. */
  private List<Tensor> step(Scheme scheme, DType dtype, TensorArena arena) {
    var attention = SequenceParallelAttention.of(scheme, world).withLocalAttention(kernel);
    TokenLayout layout = attention.layout(seq);
    List<Tensor> in =
        Stream.of(random(1, HEADS), random(2, KV_HEADS), random(3, KV_HEADS), random(4, HEADS))
            .map(whole -> layout.shard(whole, SEQ_AXIS, world.rank(), arena))
            .map(mine -> arena.allocate(dtype, mine.shape()).copyFrom(mine))
            .toList();
    var causal = AttentionOptions.causal();
    try (var pass = attention.forward(in.get(0), in.get(1), in.get(2), layout, causal, arena)) {
      Gradients gradients = pass.backward(in.get(3));
      return List.of(pass.out(), gradients.dq(), gradients.dk(), gradients.dv());
    }
  }

  /** Returns a random tensor whose values are exact in bf16. */
  private Tensor random(long seed, int heads) {
    var random = new Random(seed);
    var values = new float[seq * heads * dim];
    for (int i = 0; i < values.length; i++) {
      values[i] = random.nextInt(-128, 129) / 64f;
    }
    return Tensor.wrap(values, 1, seq, heads, dim);
  }
}
