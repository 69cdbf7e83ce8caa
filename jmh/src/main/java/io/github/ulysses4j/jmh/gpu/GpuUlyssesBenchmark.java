package io.github.ulysses4j.jmh.gpu;

import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.jmh.support.BenchmarkRanks;
import io.github.ulysses4j.jmh.support.ShardedStep;
import io.github.ulysses4j.memory.CudaDevice;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;

/** A forward and backward pass by Ulysses over NCCL on all GPUs, beside the same on one GPU. */
@SuppressWarnings("NullAway.Init") // prepare sets the fields
public class GpuUlyssesBenchmark extends GpuAttentionState {
  @Param public Gpus gpus;

  @Param("64K")
  public String seq;

  private ShardedStep split;

  /** How many GPUs share the sequence. */
  public enum Gpus {
    ONE,
    ALL
  }

  @Override
  void prepare() {
    generate(seq);
    Ranks ranks =
        gpus == Gpus.ONE
            ? Ranks.of(1).withDevices(_ -> device)
            : Ranks.of(CudaDevice.count()).withNccl();
    split =
        new ShardedStep(work, whole, new BenchmarkRanks(ranks), SequenceParallelAttention::ulysses);
  }

  @Benchmark
  public void step() {
    split.run();
  }

  @Override
  void check() {
    split.check();
  }

  @Override
  void release() {
    split.close();
    super.release();
  }
}
