package io.github.ulysses4j.transformer.train;

import io.github.ulysses4j.collectives.Communicator;
import java.util.Arrays;

/** Some numbers from every rank. Sums are in rank order, so all ranks get the same bits. */
final class RankValues {
  private final double[][] byRank;

  private RankValues(double[][] byRank) {
    this.byRank = byRank;
  }

  /** Every rank calls this, with the same count of numbers. */
  static RankValues gather(Communicator world, double... mine) {
    return new RankValues(world.allGatherDoubles(mine));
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
}
