package io.github.ulysses4j.transformer.train;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Tensor;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/** Some numbers from every rank. Sums are in rank order, so all ranks get the same bits. */
final class Figures {
  private final double[][] byRank;

  private Figures(double[][] byRank) {
    this.byRank = byRank;
  }

  /** Every rank calls it, with as many numbers. */
  static Figures gather(Communicator world, double... mine) {
    double[][] byRank = new double[world.size()][mine.length];
    world.allGather(wrap(mine), Arrays.stream(byRank).map(Figures::wrap).toList()).await();
    world.synchronize();
    return new Figures(byRank);
  }

  double sum(int index) {
    return Arrays.stream(byRank).mapToDouble(values -> values[index]).sum();
  }

  double mean(int index) {
    return sum(index) / byRank.length;
  }

  double max(int index) {
    return Arrays.stream(byRank).mapToDouble(values -> values[index]).max().orElseThrow();
  }

  private static Tensor wrap(double[] values) {
    return Tensor.wrap(MemorySegment.ofArray(values), DType.F64, values.length);
  }
}
