package io.github.ulysses4j.cli;

import io.github.ulysses4j.attention.SequenceLayout;
import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.MemoryPool;
import java.util.Collections;
import java.util.List;

/**
 * Refuses a job that cannot fit, before anything is allocated and in time that ignores its size.
 */
final class MemoryPlan {
  /** Inputs beyond any machine, whose step the library might not be able to count in a long. */
  private static final double UNCOUNTABLE_BYTES = 0x1p56;

  private MemoryPlan() {}

  /**
   * Checks each rank against its limit, and all of them against the machine.
   *
   * @param gathers whether the whole results are kept too, to be written
   */
  static void check(Job job, CommonOptions common, boolean gathers, Machine machine) {
    long available = machine.availableBytes();
    double inputs = job.roles().stream().map(job::wholeShape).mapToDouble(job::bytesOf).sum();
    BadInputException.require(
        inputs < UNCOUNTABLE_BYTES,
        "This job needs %s of memory for its inputs alone, but %s is available."
            + " Use a shorter sequence or a smaller batch.",
        Text.bytes(inputs),
        Text.bytes((double) available));

    List<Long> needs = common.world().call(world -> rankBytes(job, common.strategy, world));
    long worst = Collections.max(needs);
    BadInputException.require(
        worst <= common.memoryLimit,
        "A rank needs %s of memory (%d bytes), but --memory-limit is %s."
            + " Raise the limit, use more ranks, or shorten the sequence.",
        Text.bytes((double) worst),
        worst,
        Text.bytes((double) common.memoryLimit));

    double gathered = gathers ? Results.wholeBytes(job) : 0;
    double total = needs.stream().mapToDouble(Long::doubleValue).sum() + gathered;
    BadInputException.require(
        total <= (double) available,
        "This job needs %s of memory on %s%s, but %s is available."
            + " Use a shorter sequence, a smaller batch or fewer heads.",
        Text.bytes(total),
        Text.count(common.ranks, "rank"),
        gathers ? ", with " + Text.bytes(gathered) + " to gather the output" : "",
        Text.bytes((double) available));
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
