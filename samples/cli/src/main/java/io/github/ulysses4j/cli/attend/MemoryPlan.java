package io.github.ulysses4j.cli.attend;

import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.Machine;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.ranks.Team;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.MemoryLimitException;
import java.io.Serializable;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.function.Function;
import java.util.stream.Collectors;

/** Refuses a job that cannot fit, before anything is allocated. */
public final class MemoryPlan {
  /** A training step's estimate can be this much too high. */
  private static final double SLACK = 1.25;

  /**
   * What a rank takes of its device's pool, and what its host and its GPU have left.
   *
   * @param gpu its GPU's UUID, since processes number GPUs differently; empty on the CPU
   */
  record Need(long bytes, String host, long freeOnHost, String gpu, int ordinal, long freeOnGpu)
      implements Serializable {
    double hostBytes() {
      return (double) (gpu.isEmpty() ? bytes : Math.min(bytes, InputShard.UPLOAD_BYTES));
    }
  }

  private MemoryPlan() {}

  /** Returns the bytes to check for a training step. Close to the limit, the run itself decides. */
  public static long leniently(long estimate, long limit) {
    return estimate > SLACK * (double) limit ? estimate : Math.min(estimate, limit);
  }

  /** Returns a pool's refusal, with a command's advice in the place of the library's. */
  public static String advise(MemoryLimitException lack, String waysOut) {
    return String.valueOf(lack.getMessage()).replaceFirst("\\. [^.]*\\.$", ". ") + waysOut;
  }

  /** Every rank calls it, with the bytes that it needs and a sentence on how to need fewer. */
  public static void check(Team team, long bytes, long limit, String waysOut) {
    List<Need> needs = team.gather(Need.class, need(team, bytes));
    team.onLeader(() -> check(needs, limit, waysOut));
  }

  /** Checks each rank against the limit, and those that share a GPU or a host against that. */
  static void check(List<Need> needs, long limit, String waysOut) {
    long worst = needs.stream().mapToLong(Need::bytes).max().orElseThrow();
    BadInputException.require(
        worst <= limit,
        "A rank needs %s of memory (%d bytes), but --memory-limit is %s. %s Or raise the limit, or split each sequence over more ranks.",
        Text.bytes((double) worst),
        worst,
        Text.bytes((double) limit),
        waysOut);

    Collection<List<Need>> hosts = groups(needs, Need::host);
    for (List<Need> residents : hosts) {
      String where = hosts.size() == 1 ? "" : " of " + residents.getFirst().host();
      if (!residents.getFirst().gpu().isEmpty()) {
        groups(residents, Need::gpu).forEach(sharers -> checkGpu(sharers, where, waysOut));
      }
      checkHost(residents, where, waysOut);
    }
  }

  private static void checkGpu(List<Need> residents, String where, String waysOut) {
    double total = residents.stream().mapToDouble(need -> (double) need.bytes()).sum();
    long free = residents.stream().mapToLong(Need::freeOnGpu).min().orElseThrow();
    BadInputException.require(
        total <= (double) free,
        "This job needs %s of memory on GPU %d%s, for %s, but %s is free there. %s"
            + " Or use more GPUs, or pass --device cpu.",
        Text.bytes(total),
        residents.getFirst().ordinal(),
        where,
        Text.count(residents.size(), "rank"),
        Text.bytes((double) free),
        waysOut);
  }

  private static void checkHost(List<Need> residents, String where, String waysOut) {
    double total = residents.stream().mapToDouble(Need::hostBytes).sum();
    long free = residents.stream().mapToLong(Need::freeOnHost).min().orElseThrow();
    BadInputException.require(
        total <= (double) free,
        "This job needs %s of %smemory on %s%s, but %s is available. %s",
        Text.bytes(total),
        residents.getFirst().gpu().isEmpty() ? "" : "host ",
        Text.count(residents.size(), "rank"),
        where,
        Text.bytes((double) free),
        waysOut);
  }

  private static Collection<List<Need>> groups(List<Need> needs, Function<Need, String> key) {
    return needs.stream()
        .collect(Collectors.groupingBy(key, LinkedHashMap::new, Collectors.toList()))
        .values();
  }

  /** Asks for the free memory from within the world, whose transport has taken its share. */
  private static Need need(Team team, long bytes) {
    Machine machine = team.host().machine();
    if (team.world().device() instanceof CudaDevice device) {
      return new Need(
          bytes,
          machine.name(),
          machine.availableBytes(),
          device.gpu().uuid().toString(),
          device.gpu().ordinal(),
          device.context().freeMemory());
    }
    return new Need(bytes, machine.name(), machine.availableBytes(), "", 0, 0);
  }
}
