package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.cli.attend.InputShard;
import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.SystemInfo;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.MemoryLimitException;
import java.io.Serializable;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.function.Function;
import java.util.stream.Collectors;

/** Refuses a job that cannot fit, before anything is allocated. */
public final class MemoryCheck {
  /** A training step's estimate can be this much too high. */
  private static final double SLACK = 1.25;

  /**
   * What a rank takes of its device's pool, and what its host and its GPU have left.
   *
   * @param gpu its GPU's UUID, since processes number GPUs differently; empty on the CPU
   */
  record RankMemory(long bytes, String host, long freeOnHost, String gpu, int ordinal, long freeOnGpu)
      implements Serializable {
    double hostBytes() {
      return (double) (gpu.isEmpty() ? bytes : Math.min(bytes, InputShard.UPLOAD_BYTES));
    }
  }

  private MemoryCheck() {}

  /** Returns the bytes to check for a training step. Close to the limit, the run itself decides. */
  public static long lenientEstimate(long estimate, long limit) {
    return estimate > SLACK * (double) limit ? estimate : Math.min(estimate, limit);
  }

  /** Returns a pool's refusal, with a command's advice in the place of the library's. */
  public static String messageWithAdvice(MemoryLimitException outOfMemory, String memoryAdvice) {
    return String.valueOf(outOfMemory.getMessage()).replaceFirst("\\. [^.]*\\.$", ". ") + memoryAdvice;
  }

  /** Every rank calls it, with the bytes that it needs and a sentence on how to need fewer. */
  public static void check(RankContext context, long bytes, long limit, String memoryAdvice) {
    List<RankMemory> memories = context.gather(RankMemory.class, memory(context, bytes));
    context.onLeader(() -> check(memories, limit, memoryAdvice));
  }

  /** Checks each rank against the limit, and those that share a GPU or a host against that. */
  static void check(List<RankMemory> memories, long limit, String memoryAdvice) {
    long worst = memories.stream().mapToLong(RankMemory::bytes).max().orElseThrow();
    BadInputException.require(
        worst <= limit,
        "A rank needs %s of memory (%d bytes), but --memory-limit is %s. %s Or raise the limit, or split each sequence over more ranks.",
        Text.bytes((double) worst),
        worst,
        Text.bytes((double) limit),
        memoryAdvice);

    Collection<List<RankMemory>> hosts = groups(memories, RankMemory::host);
    for (List<RankMemory> ranks : hosts) {
      String where = hosts.size() == 1 ? "" : " of " + ranks.getFirst().host();
      if (!ranks.getFirst().gpu().isEmpty()) {
        groups(ranks, RankMemory::gpu).forEach(sharingRanks -> checkGpu(sharingRanks, where, memoryAdvice));
      }
      checkHost(ranks, where, memoryAdvice);
    }
  }

  private static void checkGpu(List<RankMemory> ranks, String where, String memoryAdvice) {
    double total = ranks.stream().mapToDouble(memory -> (double) memory.bytes()).sum();
    long free = ranks.stream().mapToLong(RankMemory::freeOnGpu).min().orElseThrow();
    BadInputException.require(
        total <= (double) free,
        "This job needs %s of memory on GPU %d%s, for %s, but %s is free there. %s"
            + " Or use more GPUs, or pass --device cpu.",
        Text.bytes(total),
        ranks.getFirst().ordinal(),
        where,
        Text.count(ranks.size(), "rank"),
        Text.bytes((double) free),
        memoryAdvice);
  }

  private static void checkHost(List<RankMemory> ranks, String where, String memoryAdvice) {
    double total = ranks.stream().mapToDouble(RankMemory::hostBytes).sum();
    long free = ranks.stream().mapToLong(RankMemory::freeOnHost).min().orElseThrow();
    BadInputException.require(
        total <= (double) free,
        "This job needs %s of %smemory on %s%s, but %s is available. %s",
        Text.bytes(total),
        ranks.getFirst().gpu().isEmpty() ? "" : "host ",
        Text.count(ranks.size(), "rank"),
        where,
        Text.bytes((double) free),
        memoryAdvice);
  }

  private static Collection<List<RankMemory>> groups(List<RankMemory> memories, Function<RankMemory, String> key) {
    return memories.stream()
        .collect(Collectors.groupingBy(key, LinkedHashMap::new, Collectors.toList()))
        .values();
  }

  /** Asks for the free memory from within the world, whose transport has taken its share. */
  private static RankMemory memory(RankContext context, long bytes) {
    SystemInfo system = context.env().system();
    if (context.world().device() instanceof CudaDevice device) {
      return new RankMemory(
          bytes,
          system.name(),
          system.availableBytes(),
          device.gpu().uuid().toString(),
          device.gpu().ordinal(),
          device.context().freeMemory());
    }
    return new RankMemory(bytes, system.name(), system.availableBytes(), "", 0, 0);
  }
}
