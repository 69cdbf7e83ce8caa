package io.github.ulysses4j.attention.strategy;

import static io.github.ulysses4j.memory.DType.BF16;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionPass;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.testing.AttentionCase;
import io.github.ulysses4j.attention.testing.CaseInputs;
import io.github.ulysses4j.attention.testing.CaseResults;
import io.github.ulysses4j.attention.testing.CaseTensors;
import io.github.ulysses4j.attention.testing.ExpectedResults;
import io.github.ulysses4j.attention.testing.GpuRanks;
import io.github.ulysses4j.attention.testing.GpuRanks.Transport;
import io.github.ulysses4j.attention.testing.RankSetup;
import io.github.ulysses4j.attention.testing.StridePattern;
import io.github.ulysses4j.attention.testing.TestSchemes;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Counts the allocations, host waits and copy kernels of a prepared training step on emulated GPUs.
 */
@NeedsGpu(emulator = true, devices = 4, nccl = true)
class CudaStepTest {
  /** One rank's results, on its GPU. */
  record RankResults(AttentionOutput output, Gradients gradients) {}

  /** Where the backward pass gets the results of the forward pass. */
  enum BackwardRoute {
    THROUGH_A_PASS,
    FROM_SAVED_TENSORS;

    RankResults take(RankSetup setup) {
      if (this == FROM_SAVED_TENSORS) {
        AttentionOutput output = setup.forwardOnly();
        return new RankResults(output, setup.backwardFrom(output));
      }
      try (AttentionPass pass = setup.forward()) {
        var output = AttentionOutput.of(pass.out(), pass.lse());
        return new RankResults(output, pass.backward(setup.mine().dout()));
      }
    }
  }

  static Stream<Arguments> jobs() {
    var jobs = Stream.<Arguments>builder();
    for (Strategy strategy : List.of(Strategy.ULYSSES, Strategy.RING)) {
      var scheme = Scheme.of(strategy);
      // A batch of two makes a range of tokens strided.
      AttentionCase unevenPacked = shaped(27, 2, 2).documents(new long[] {0, 11, 27});
      AttentionCase evenPacked = shaped(32, 1, 4).documents(new long[] {0, 5, 21, 32});
      AttentionCase general = AttentionCase.withEveryOption(27).dtype(BF16);
      for (Transport transport : Transport.values()) {
        jobs.add(job(transport, scheme, 2, unevenPacked));
        jobs.add(job(transport, scheme, 4, evenPacked));
      }
      jobs.add(job(Transport.NCCL_PROCESSES, scheme, 2, general));
      AttentionCase latent = shaped(11, 1, 1).heads(2, 1).dims(576, 512);
      jobs.add(job(Transport.NCCL_THREADS, scheme, 2, latent));
    }
    // Four ranks that split the heads must share two KV heads.
    for (Scheme scheme : TestSchemes.onGpus(4)) {
      jobs.add(job(Transport.NCCL_PROCESSES, scheme, 4, shaped(27, 2, 2)));
    }
    return jobs.build();
  }

  private static Arguments job(Transport transport, Scheme scheme, int ranks, AttentionCase spec) {
    return Arguments.of(transport, scheme, ranks, spec.withFewHeadsIfUnsplit(scheme));
  }

  private static AttentionCase shaped(int length, int batch, int kvHeads) {
    return new AttentionCase(length)
        .dtype(BF16)
        .batch(batch)
        .heads(4, kvHeads)
        .dims(64, 64)
        .causal();
  }

  @ParameterizedTest(name = "{0}, {1}, {2} ranks, {3}")
  @MethodSource("jobs")
  void preparedStepsDoNotAllocateOrWaitAndUseFewCopyKernels(
      Transport transport, Scheme scheme, int ranks, AttentionCase spec) {
    var inputs = new CaseInputs(spec);
    try (var world = GpuRanks.open(transport, ranks)) {
      List<RankSetup> setups =
          world.call(rank -> RankSetup.of(world.ranks().get(rank), scheme, inputs));
      try {
        List<Long> stepBytes = world.call(rank -> prepare(setups.get(rank), spec));
        long allocations = Emulator.counter("allocations");
        long hostWaits = Emulator.counter("hostWaits");
        long copyKernels = copyKernels();

        BackwardRoute route =
            ranks == 2 ? BackwardRoute.THROUGH_A_PASS : BackwardRoute.FROM_SAVED_TENSORS;
        List<RankResults> outcomes =
            world.call(r -> twoSteps(setups.get(r), route, stepBytes.get(r)));

        assertThat(Emulator.counter("allocations")).as("allocations").isEqualTo(allocations);
        assertThat(Emulator.counter("hostWaits")).as("waits of any thread").isEqualTo(hostWaits);
        world.run(rank -> world.ranks().get(rank).synchronize());
        checkCopyKernels(copyKernels() - copyKernels, transport, scheme, ranks, spec);
        new ExpectedResults(inputs)
            .check(gather(inputs, setups.getFirst().layout(), outcomes), route);
      } finally {
        setups.forEach(RankSetup::close);
      }
    }
  }

  @Test
  void shardsAndUnshardsWithinAGpuWithoutWaiting() {
    var layout = TokenLayout.zigzag(27, 3);
    var inputs = new CaseInputs(shaped(27, 2, 2));
    try (var gpu = CudaDevice.open(0);
        var arena = TensorArena.on(gpu)) {
      Tensor whole = CaseTensors.of(inputs, StridePattern.TRANSPOSED, arena).q();
      Tensor again = StridePattern.PADDED.allocate(arena, BF16, whole.shape());
      long waits = Emulator.counter("threadHostWaits");
      for (int rank = 0; rank < layout.ranks(); rank++) {
        layout.unshard(layout.shard(whole, 1, rank, arena), 1, rank, again);
      }
      assertThat(Emulator.counter("threadHostWaits")).isEqualTo(waits);
      assertThat(again.toFloatArray()).isEqualTo(inputs.q);
    }
  }

  private static long prepare(RankSetup setup, AttentionCase spec) {
    return setup.attention().prepare(spec.shape(), setup.layout(), setup.mine().options());
  }

  /**
   * Takes one step by each route, and the second by the given one. The first step's results are
   * dropped while its work is still queued, as in a training loop.
   */
  private static RankResults twoSteps(RankSetup setup, BackwardRoute route, long stepBytes) {
    Device device = setup.arena().device();
    MemoryPool pool = device.memory();
    long live = pool.liveBytes();
    long systemAllocations = pool.systemAllocations();
    long waits = Emulator.counter("threadHostWaits");
    pool.resetPeak();
    try (var dropped = TensorArena.on(device)) {
      BackwardRoute other =
          route == BackwardRoute.THROUGH_A_PASS
              ? BackwardRoute.FROM_SAVED_TENSORS
              : BackwardRoute.THROUGH_A_PASS;
      other.take(new RankSetup(setup.attention(), setup.layout(), setup.mine(), dropped));
    }
    assertThat(pool.liveBytes()).as("live bytes").isEqualTo(live);
    RankResults outcome = route.take(setup);
    assertThat(Emulator.counter("threadHostWaits")).as("host waits").isEqualTo(waits);
    assertThat(pool.systemAllocations()).as("pool allocations").isEqualTo(systemAllocations);
    assertThat(pool.peakBytes() - live).as("peak bytes").isEqualTo(stepBytes);
    return outcome;
  }

  private static long copyKernels() {
    return Emulator.counter("launches:copy_views") + Emulator.counter("launches:copy_many_views");
  }

  /**
   * On a shared GPU, an exchange is one copy kernel. Over NCCL, one kernel packs the views and one
   * unpacks them.
   */
  private static void checkCopyKernels(
      long launches, Transport transport, Scheme scheme, int ranks, AttentionCase spec) {
    boolean shared = transport == Transport.SHARED_GPU;
    long steps = 2L * ranks;
    if (scheme.equals(Scheme.of(Strategy.ULYSSES))) {
      assertThat(launches).as("copy kernels").isBetween(1L, steps * 4 * (shared ? 1 : 2));
    } else if (scheme.strategy() == Strategy.RING) {
      int transposes = spec.batch > 1 ? 4 : 0; // k and v in each pass, to put tokens outermost
      int hops = shared ? 4 * (ranks - 1) : 0; // dK and dV can return early from a second peer
      assertThat(launches).as("copy kernels").isLessThanOrEqualTo(steps * (transposes + hops));
    }
  }

  private static CaseResults gather(
      CaseInputs inputs, TokenLayout layout, List<RankResults> outcomes) {
    return CaseResults.unshard(
        inputs.spec,
        layout,
        outcomes.stream().map(mine -> new CaseResults(mine.output(), mine.gradients())).toList());
  }
}
