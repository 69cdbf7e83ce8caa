package io.github.ulysses4j.collectives.launch;

import static io.github.ulysses4j.collectives.Fixtures.assertNumbered;
import static io.github.ulysses4j.collectives.Fixtures.numbered;
import static io.github.ulysses4j.collectives.Fixtures.perRank;
import static io.github.ulysses4j.collectives.Fixtures.strided;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.bindings.mpi.Mpi;
import io.github.ulysses4j.bindings.mpi.MpiFamily;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Fixtures;
import io.github.ulysses4j.collectives.Handle;
import io.github.ulysses4j.collectives.Placement;
import io.github.ulysses4j.collectives.Processes;
import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.collectives.internal.InternalCalls;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.concurrent.locks.LockSupport;

/** One rank of the jobs of {@link MpiTest}. Its argument names what to do. */
final class MpiProgram {
  private static final Processes CPU = Processes.defaults().withCpu();
  private static final Duration SHORT = Duration.ofSeconds(2);

  private MpiProgram() {}

  public static void main(String[] arguments) throws Exception {
    switch (arguments[0]) {
      case "cpu" -> onCpu();
      case "any" -> report(Communicator.fromEnvironment());
      case "hosted" -> hosted(MpiFamily.valueOf(arguments[1]));
      case "stop" -> stopRankOne();
      case "stopBeforeExit" -> stopBeforeExit();
      case "throw" -> throwOnRankOne();
      case "throwBetweenWorlds" -> throwBetweenWorlds();
      case "linger" -> linger();
      case "huge" -> huge();
      case "soak" -> soak();
      default -> throw new IllegalArgumentException(arguments[0]);
    }
  }

  private static void onCpu() {
    System.out.println("placed as " + Placement.fromEnvironment().orElseThrow());
    report(CPU.fromEnvironment());
    try (var world = CPU.fromEnvironment();
        var arena = TensorArena.on(world.device())) {
      Tensor large = arena.allocate(DType.F32, 3 << 20).fill(world.rank() + 1);
      Handle handle = world.broadcast(large, 1);
      Fixtures.waitUntil(handle::isDone); // nothing but the link's own thread drives MPI
      assertThat(large.get((3 << 20) - 1)).isEqualTo(2);
    }
    provokeSegmentationFaults();
  }

  private static void report(Communicator world) {
    try (world;
        var arena = TensorArena.on(world.device())) {
      int me = world.rank();
      var receive = perRank(world, _ -> strided(arena, 300, 500));
      world
          .allToAll(perRank(world, to -> numbered(strided(arena, 300, 500), 10 * me + to)), receive)
          .await();
      for (int from = 0; from < world.size(); from++) {
        assertNumbered(receive.get(from), 10 * from + me);
      }
      var packed = new Transfers().send((me + 1) % world.size(), receive.getFirst());
      boolean nccl =
          !world.device().toString().equals("cpu")
              && InternalCalls.scratchBlocks(world, packed).length > 0;
      System.out.println(world + " on " + world.device() + " over " + (nccl ? "NCCL" : "MPI"));
    }
  }

  /** Compiled code finds a null by SIGSEGV, so this crashes if a library has taken that signal. */
  private static void provokeSegmentationFaults() {
    int[][] arrays = {{1}, null};
    int caught = 0;
    for (int i = 1; i <= 2_000_000; i++) {
      try {
        caught += lengthOf(arrays[i % 500_000 == 0 ? 1 : 0]) - 1;
      } catch (NullPointerException e) {
        caught++;
      }
    }
    assertThat(caught).isEqualTo(4);
  }

  private static int lengthOf(int[] array) {
    return array.length;
  }

  private static void hosted(MpiFamily family) {
    Mpi mpi = Mpi.load(family);
    mpi.initialize();
    report(CPU.fromEnvironment());
    System.out.println("host has " + mpi.library().path() + ", size " + mpi.duplicateWorld().size);
    mpi.finish();
  }

  private static void stopRankOne() throws Exception {
    try (var world = CPU.withTimeout(SHORT).fromEnvironment();
        var arena = TensorArena.on(world.device())) {
      Tensor values = arena.allocate(DType.F32, 4 << 20).fill(0);
      for (int lap = 0; true; lap++) {
        Handle handle = world.allReduce(values);
        if (lap == 2 && world.rank() == 1) {
          stopThisProcess();
        }
        handle.await();
      }
    } catch (RankFailedException e) {
      System.out.println("blames " + e.rank() + ": " + e.getMessage());
      System.exit(1);
    }
  }

  private static void stopBeforeExit() throws Exception {
    report(CPU.withTimeout(SHORT).fromEnvironment());
    if (Placement.fromEnvironment().orElseThrow().rank() == 1) {
      stopThisProcess();
    }
  }

  private static void stopThisProcess() throws Exception {
    new ProcessBuilder("sh", "-c", "kill -STOP " + ProcessHandle.current().pid()).start().waitFor();
  }

  private static void throwOnRankOne() {
    try (var world = CPU.fromEnvironment()) {
      if (world.rank() == 1) {
        throw new IllegalStateException("disk full");
      }
      world.barrier().await();
    }
  }

  private static void throwBetweenWorlds() {
    report(CPU.fromEnvironment());
    if (Placement.fromEnvironment().orElseThrow().rank() == 1) {
      throw new IllegalStateException("disk full");
    }
    report(CPU.fromEnvironment());
  }

  /** Rank 0 outlasts the timeout twice: in a kernel, and after its world is closed. */
  private static void linger() {
    try (var world = CPU.withTimeout(SHORT).fromEnvironment()) {
      world.barrier().await();
      long before = cpuNanos();
      if (world.rank() == 0) {
        long items = 20L * world.device().workers().threads();
        world
            .device()
            .workers()
            .forEach(items, _ -> _ -> LockSupport.parkNanos(SHORT.toNanos() / 10));
      }
      world.barrier().await();
      assertThat(cpuNanos() - before).as("time spent polling").isLessThan(SHORT.toNanos() / 2);
    }
    if (Placement.fromEnvironment().orElseThrow().rank() == 0) {
      LockSupport.parkNanos(2 * SHORT.toNanos());
      System.out.println("rank 0 finished");
    }
  }

  private static long cpuNanos() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
  }

  private static void huge() {
    long count = (1L << 28) + 12_345;
    try (var world = CPU.fromEnvironment();
        var arena = TensorArena.on(world.device())) {
      Tensor words = arena.allocate(DType.I64, count);
      MemorySegment memory = words.segment();
      for (long i = 0; i < count; i++) {
        memory.setAtIndex(JAVA_LONG, i, world.rank() == 0 ? i : -1);
      }
      world.broadcast(Tensor.wrap(memory, DType.U8, words.byteSize()), 0).await();
      long wrong = 0;
      for (long i = 0; i < count; i++) {
        wrong += memory.getAtIndex(JAVA_LONG, i) == i ? 0 : 1;
      }
      System.out.println(world + " has " + words.byteSize() + " bytes, " + wrong + " wrong");
    }
  }

  private static void soak() throws IOException {
    try (var world = CPU.fromEnvironment();
        var arena = TensorArena.on(world.device())) {
      var send = perRank(world, _ -> strided(arena, 40, 50));
      var receive = perRank(world, _ -> arena.allocate(DType.F32, 40, 50));
      Tensor large = arena.allocate(DType.F32, 1 << 16).fill(0);
      long warm = 0;
      for (int lap = -3_000; lap < 10_000; lap++) {
        warm = lap == 0 ? residentKibibytes() : warm;
        world.allToAll(send, receive).await();
        try (var same = world.split(0, 0)) {
          same.allReduce(large).await();
        }
      }
      long growth = residentKibibytes() - warm;
      System.out.println(world + " grew by " + growth + " KiB");
      assertThat(growth).isLessThan(2048);
    }
  }

  private static long residentKibibytes() throws IOException {
    return Files.readAllLines(Path.of("/proc/self/status")).stream()
        .filter(line -> line.startsWith("VmRSS:"))
        .mapToLong(line -> Long.parseLong(line.replaceAll("[^0-9]", "")))
        .sum();
  }
}
