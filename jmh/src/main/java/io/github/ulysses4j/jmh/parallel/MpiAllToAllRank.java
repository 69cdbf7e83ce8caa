package io.github.ulysses4j.jmh.parallel;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.github.ulysses4j.collectives.Processes;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.TensorArena;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.stream.IntStream;

/**
 * One rank of {@link MpiBenchmark}'s Java job. Rank 0 reads one-letter commands from standard
 * input: {@code r} runs the all-to-alls, {@code c} checks and clears what they delivered, and any
 * other letter ends the job. Once all ranks have finished a command, rank 0 prints the number of
 * wrong words.
 */
final class MpiAllToAllRank {
  private MpiAllToAllRank() {}

  /** Takes the number of 8-byte words for each peer, and of all-to-alls for each {@code r}. */
  public static void main(String[] arguments) throws IOException {
    long words = Long.parseLong(arguments[0]);
    int calls = Integer.parseInt(arguments[1]);
    try (var world = Processes.defaults().withCpu().fromEnvironment();
        var arena = TensorArena.on(world.device())) {
      int rank = world.rank();
      Tensor send = arena.allocate(DType.I64, world.size(), words);
      Tensor receive = arena.allocate(DType.I64, world.size(), words).fill(0);
      Tensor scalar = arena.allocate(DType.I64, 1);
      MemorySegment sent = send.segment();
      for (long i = 0; i < send.elementCount(); i++) {
        sent.setAtIndex(JAVA_LONG, i, word(rank, i / words, i % words));
      }
      List<Tensor> sends = rowsOf(send);
      List<Tensor> receives = rowsOf(receive);
      while (true) {
        world.broadcast(scalar.fill(rank == 0 ? System.in.read() : 0), 0).await();
        long wrong = 0;
        if (scalar.get(0) == 'r') {
          for (int call = 0; call < calls; call++) {
            world.allToAll(sends, receives).await();
          }
        } else if (scalar.get(0) == 'c') {
          wrong = countWrong(receive.segment(), rank, words);
          receive.fill(0);
        } else {
          return;
        }
        world.allReduce(scalar.fill((double) wrong)).await();
        if (rank == 0) {
          System.out.println("wrong " + (long) scalar.get(0));
        }
      }
    }
  }

  private static long countWrong(MemorySegment received, int rank, long words) {
    long wrong = 0;
    for (long i = 0; i < received.byteSize() / Long.BYTES; i++) {
      wrong += received.getAtIndex(JAVA_LONG, i) == word(i / words, rank, i % words) ? 0 : 1;
    }
    return wrong;
  }

  private static long word(long from, long to, long index) {
    return from << 52 | to << 40 | (index + 1);
  }

  private static List<Tensor> rowsOf(Tensor table) {
    return IntStream.range(0, (int) table.size(0)).mapToObj(row -> table.select(0, row)).toList();
  }
}
