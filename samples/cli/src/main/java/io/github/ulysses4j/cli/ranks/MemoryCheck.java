package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.cli.console.SystemInfo;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.MemoryLimitException;
import io.github.ulysses4j.transformer.Refusal;
import java.io.Serializable;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.function.Function;
import java.util.stream.Collectors;

/** Refuses a job that does not fit in memory, before anything is allocated. */
public final class MemoryCheck {
  /** The size of the host buffer through which a rank on a GPU loads its inputs. */
  public static final long UPLOAD_BYTES = 16 << 20;

  /** A training step's estimated peak can exceed the real one by this factor. */
  private static final double SLACK = 1.25;

  /**
   * The bytes that a rank needs from its device's pool, and the free bytes of its host and its GPU.
   *
   * @param gpu the GPU's UUID, since processes number GPUs differently; empty on the CPU
   */
  record RankMemory(
      long bytes, String host, long freeOnHost, String gpu, int ordinal, long freeOnGpu)
      implements Serializable {
    double hostBytes() {
      return (double) (gpu.isEmpty() ? bytes : Math.min(bytes, UPLOAD_BYTES));
    }
  }

  private MemoryCheck() {}

  /**
   * Returns the bytes to check for a training step. An estimate up to 25% over the limit is lowered
   * to the limit: the step may still fit, and if it does not, the pool refuses it during the run.
   */
  public static long lenientEstimate(long estimate, long limit) {
    return estimate > SLACK * (double) limit ? estimate : Math.min(estimate, limit);
  }

  /** Returns the exception's message, with the library's last sentence replaced by the advice. */
  public static String messageWithAdvice(MemoryLimitException outOfMemory, String memoryAdvice) {
    return String.valueOf(outOfMemory.getMessage()).replaceFirst("\\. [^.]*\\.$", ". ")
        + memoryAdvice;
  }

  /**
   * Refuses the job on all ranks unless it fits. Every rank calls it.
   *
   * @param bytes what this rank needs
   * @param memoryAdvice a sentence that tells the user how to need less
   */
  public static void check(RankContext context, long bytes, long limit, String memoryAdvice) {
    List<RankMemory> memories = context.gather(RankMemory.class, memory(context, bytes));
    context.onLeader(() -> check(memories, limit, memoryAdvice));
  }

  /**
   * Checks each rank against the limit, and each GPU's and host's total against its free memory.
   */
  static void check(List<RankMemory> memories, long limit, String memoryAdvice) {
    long worst = memories.stream().mapToLong(RankMemory::bytes).max().orElseThrow();
    Refusal.require(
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
        groups(ranks, RankMemory::gpu)
            .forEach(sharingRanks -> checkGpu(sharingRanks, where, memoryAdvice));
      }
      checkHost(ranks, where, memoryAdvice);
    }
  }

  private static void checkGpu(List<RankMemory> ranks, String where, String memoryAdvice) {
    double total = ranks.stream().mapToDouble(memory -> (double) memory.bytes()).sum();
    long free = ranks.stream().mapToLong(RankMemory::freeOnGpu).min().orElseThrow();
    Refusal.require(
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
    Refusal.require(
        total <= (double) free,
        "This job needs %s of %smemory on %s%s, but %s is available. %s",
        Text.bytes(total),
        ranks.getFirst().gpu().isEmpty() ? "" : "host ",
        Text.count(ranks.size(), "rank"),
        where,
        Text.bytes((double) free),
        memoryAdvice);
  }

  private static Collection<List<RankMemory>> groups(
      List<RankMemory> memories, Function<RankMemory, String> key) {
    return memories.stream()
        .collect(Collectors.groupingBy(key, LinkedHashMap::new, Collectors.toList()))
        .values();
  }

  /** Reads the free memory once the ranks are connected, so the transport's buffers are counted. */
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
