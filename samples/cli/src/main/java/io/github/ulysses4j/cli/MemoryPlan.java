package io.github.ulysses4j.cli;

import io.github.ulysses4j.attention.SequenceLayout;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.bindings.cuda.Gpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.MemoryPool;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Refuses a job that cannot fit, before anything is allocated and in time that ignores its size.
 */
final class MemoryPlan {
  /** Inputs beyond any machine, whose step the library might not be able to count in a long. */
  private static final double UNCOUNTABLE_BYTES = 0x1p56;

  /** What a rank takes of its device's pool. The GPU is null on the CPU. */
  private record Need(long bytes, @Nullable Gpu gpu, long freeOnGpu) {
    double hostBytes() {
      return (double) (gpu == null ? bytes : Math.min(bytes, RankRun.UPLOAD_BYTES));
    }
  }

  private MemoryPlan() {}

  /**
   * Checks each rank against its limit, and all of them against their GPUs and the machine.
   *
   * @param gathers whether the whole results are kept too, to be written
   */
  static void check(
      Job job, CommonOptions common, Placement placement, boolean gathers, Machine machine) {
    long available = machine.availableBytes();
    double inputs = job.roles().stream().map(job::wholeShape).mapToDouble(job::bytesOf).sum();
    BadInputException.require(
        inputs < UNCOUNTABLE_BYTES,
        "This job needs %s of memory for its inputs alone, but %s is available."
            + " Use a shorter sequence or a smaller batch.",
        Text.bytes(inputs),
        Text.bytes((double) available));

    List<Need> needs = placement.world().call(world -> need(job, common.strategy, world));
    long worst = needs.stream().mapToLong(Need::bytes).max().orElseThrow();
    BadInputException.require(
        worst <= common.memoryLimit,
        "A rank needs %s of memory (%d bytes), but --memory-limit is %s."
            + " Raise the limit, use more ranks, or shorten the sequence.",
        Text.bytes((double) worst),
        worst,
        Text.bytes((double) common.memoryLimit));

    for (Gpu gpu : placement.gpus()) {
      checkGpu(gpu, needs.stream().filter(need -> gpu.equals(need.gpu())).toList());
    }

    double gathered = gathers ? Results.wholeBytes(job) : 0;
    double total = needs.stream().mapToDouble(Need::hostBytes).sum() + gathered;
    BadInputException.require(
        total <= (double) available,
        "This job needs %s of %smemory on %s%s, but %s is available."
            + " Use a shorter sequence, a smaller batch or fewer heads.",
        Text.bytes(total),
        placement.isCuda() ? "host " : "",
        Text.count(placement.ranks(), "rank"),
        gathers ? ", with " + Text.bytes(gathered) + " to gather the output" : "",
        Text.bytes((double) available));
  }

  private static void checkGpu(Gpu gpu, List<Need> residents) {
    double total = residents.stream().mapToDouble(need -> (double) need.bytes()).sum();
    long free = residents.stream().mapToLong(Need::freeOnGpu).min().orElseThrow();
    BadInputException.require(
        total <= (double) free,
        "This job needs %s of memory on GPU %d, for %s, but %s is free there."
            + " Use more GPUs, a shorter sequence or a smaller batch, or pass --device cpu.",
        Text.bytes(total),
        gpu.ordinal(),
        Text.count(residents.size(), "rank"),
        Text.bytes((double) free));
  }

  /** Asks for the free memory from within the world, whose transport has taken its share. */
  private static Need need(Job job, Strategy strategy, Communicator world) {
    long bytes = rankBytes(job, strategy, world);
    return world.device() instanceof CudaDevice device
        ? new Need(bytes, device.gpu(), device.context().freeMemory())
        : new Need(bytes, null, 0);
  }

  private static long rankBytes(Job job, Strategy strategy, Communicator world) {
    var attention = SequenceParallelAttention.of(strategy, world);
    SequenceLayout layout = BadInputException.blaming("--seq", () -> job.layoutFor(attention));
    long bytes = attention.stepBytes(job.shape(), layout, job.options());
    for (Role role : job.roles()) {
      bytes += MemoryPool.blockSize((long) job.bytesOf(job.shardShape(role, layout, world.rank())));
    }
    return bytes;
  }
}
