package io.github.ulysses4j.jmh.gpu;

import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.jmh.support.AttentionVariant;
import io.github.ulysses4j.jmh.support.BenchmarkRanks;
import io.github.ulysses4j.jmh.support.CausalWorkload;
import io.github.ulysses4j.jmh.support.ShardedStep;
import io.github.ulysses4j.jmh.support.SizeParam;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;

/**
 * A forward and backward pass by Ulysses over NCCL on all GPUs, beside the same on one GPU. The GPU
 * check, in samples/gpu-check, times the attention kernels alone.
 */
@SuppressWarnings("NullAway.Init") // prepare sets the fields
public class GpuUlyssesBenchmark extends GpuBenchmark {
  @Param public Gpus gpus;

  @Param({"PLAIN", "DETERMINISTIC"})
  public AttentionVariant variant;

  @Param("BF16")
  public DType dtype;

  @Param("16")
  public int heads;

  @Param({"64", "128"})
  public int dim;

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
    var work = new CausalWorkload(dtype, SizeParam.parse(seq), heads, dim, variant);
    Ranks ranks =
        gpus == Gpus.ONE
            ? Ranks.of(1).withDevices(_ -> device)
            : Ranks.of(CudaDevice.count()).withNccl();
    var world = new BenchmarkRanks(ranks.connect());
    split = new ShardedStep(work, world, SequenceParallelAttention::ulysses);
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
  }
}
