package io.github.ulysses4j.transformer.train;

import java.util.Arrays;

/** A few numbers from every rank. Sums go in rank order, so all ranks get the same bits. */
@SuppressWarnings("ArrayRecordComponent") // never compared
public record RankValues(double[][] byRank) {
  public double sum(int index) {
    return Arrays.stream(byRank).mapToDouble(values -> values[index]).sum();
  }

  public double mean(int index) {
    return sum(index) / byRank.length;
  }

  public double max(int index) {
    return Arrays.stream(byRank).mapToDouble(values -> values[index]).max().orElseThrow();
  }
}
