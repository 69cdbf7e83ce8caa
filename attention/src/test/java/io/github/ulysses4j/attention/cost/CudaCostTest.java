package io.github.ulysses4j.attention.cost;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import io.github.ulysses4j.attention.AttentionCall;
import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionOutput;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.CostModel;
import io.github.ulysses4j.attention.Gradients;
import io.github.ulysses4j.attention.Hardware;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.TokenLayout;
import io.github.ulysses4j.attention.internal.BackwardItems;
import io.github.ulysses4j.attention.internal.MergingAttention;
import io.github.ulysses4j.attention.testing.ConfiguredCudaKernel;
import io.github.ulysses4j.attention.testing.GpuRanks;
import io.github.ulysses4j.attention.testing.GpuRanks.Transport;
import io.github.ulysses4j.attention.testing.TestSchemes;
import io.github.ulysses4j.attention.testing.TestSettings;
import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.MemoryPool;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.MemoryInternals;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

@NeedsGpu(devices = 4, nccl = true)
class CudaCostTest {
  /**
   * Compares the prediction with {@code stepBytes}, which {@code CudaStepTest} compares with the
   * pool's real peak.
   */
  @Test
  void predictsThePeakIncludingNcclsPackingBuffers() {
    var random = new Random(TestSettings.SEED);
    // The number of SMs decides which backward calls need f32 sums.
    int sms = Cuda.device(0).multiprocessors();
    var model = CostModel.of(Hardware.named("h100").with("device.units", sms), 4);
    AttentionOptions options = AttentionOptions.causal();
    try (var gpus = GpuRanks.open(Transport.NCCL_THREADS, 4)) {
      for (int i = 0; i < 20; i++) {
        int kvHeads = random.nextInt(1, 9);
        var shape =
            AttentionShape.of(BF16, random.nextInt(1, 3), kvHeads * random.nextInt(1, 5), 64)
                .withKvHeads(kvHeads);
        long length = random.nextLong(1000, 100_000);
        for (Scheme scheme : TestSchemes.onGpus(4)) {
          TokenLayout layout = scheme.layout(length, 4);
          double predicted =
              Math.max(
                  model.layer(scheme, shape, layout, options).peakBytes(),
                  model.withSavedTensors().layer(scheme, shape, layout, options).peakBytes());
          List<Double> counted =
              gpus.ranks().stream().map(world -> peak(world, scheme, shape, layout)).toList();
          assertThat(predicted)
              .as("%s; %s; %s", scheme, shape, layout)
              .isCloseTo(Collections.max(counted), withinPercentage(10));
        }
      }
    }
  }

  private static double peak(
      Communicator world, Scheme scheme, AttentionShape shape, TokenLayout layout) {
    long head = shape.batch() * layout.localLength(world.rank()) * shape.dim() * 2;
    long inputs =
        2
            * (MemoryPool.blockSize(head * shape.heads())
                + MemoryPool.blockSize(head * shape.kvHeads()));
    var ampere = (MergingAttention) ConfiguredCudaKernel.ampere(world.device());
    var attention =
        SequenceParallelAttention.of(scheme, world).withLocalAttention(new WithQuerySums(ampere));
    return (double) (inputs + attention.stepBytes(shape, layout, AttentionOptions.causal()));
  }

  /** Ampere's kernels, but counting Hopper's scratch for dQ, as the cost model does on any GPU. */
  private record WithQuerySums(MergingAttention ampere) implements MergingAttention {
    @Override
    public long[] backwardScratchBlocks(AttentionCall call, Gradients into) {
      Tensor dq = MemoryInternals.INTERNALS.placeholder(F32, into.dq().shape());
      long[] others = ampere.backwardScratchBlocks(call, Gradients.of(dq, into.dk(), into.dv()));
      long[] sums = BackwardItems.querySumShape(call, BackwardItems.USUAL_PADDING);
      long bytes = LongStream.of(sums).reduce(Float.BYTES, Math::multiplyExact);
      return LongStream.concat(LongStream.of(others), LongStream.of(bytes)).toArray();
    }

    @Override
    public long[] mergeScratchBlocks(AttentionCall call) {
      return ampere.mergeScratchBlocks(call);
    }

    @Override
    public void forward(AttentionCall call, AttentionOutput into) {
      ampere.forward(call, into);
    }

    @Override
    public void forwardAndMerge(AttentionCall call, AttentionOutput merged) {
      ampere.forwardAndMerge(call, merged);
    }

    @Override
    public void backward(
        AttentionCall call, Tensor dout, Tensor lse, Tensor delta, Gradients into, boolean add) {
      ampere.backward(call, dout, lse, delta, into, add);
    }
  }

  @Test
  void calibrationRecognizesGpusAndTheirNode() {
    try (var gpus = GpuRanks.open(Transport.NCCL_THREADS, 2)) {
      gpus.devices().forEach(device -> device.memory().setLimit(4 << 20));
      List<Hardware> figures =
          gpus.call(
              rank ->
                  Hardware.measure(gpus.ranks().get(rank), AttentionShape.of(BF16, 1, 2, 16), 2));
      assertThat(figures).containsOnly(figures.getFirst());
      assertThat(figures.getFirst().get("device.gpu")).isOne();
      assertThat(figures.getFirst().get("device.units"))
          .isEqualTo(Cuda.device(0).multiprocessors());
      assertThat(figures.getFirst().get("node.ranks")).isEqualTo(2);
    }
  }
}
