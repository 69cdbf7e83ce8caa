package io.github.ulysses4j.attention;

import io.github.ulysses4j.collectives.Communicator;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** The strategies with their settings, as tests go through them. */
final class Methods {
  static final List<Strategy> WITH_EVERY_OPTION =
      Stream.of(Strategy.values()).filter(strategy -> strategy != Strategy.COLAI).toList();

  private Methods() {}

  /** Returns each strategy, Ulysses as a pipeline too, and USP in each proper factoring. */
  static List<Method> all(int ranks) {
    var methods = new ArrayList<Method>();
    for (Strategy strategy : Strategy.values()) {
      if (strategy != Strategy.USP) {
        methods.add(new Method(strategy, 0, 0));
      }
    }
    methods.add(new Method(Strategy.ULYSSES, 0, 3));
    IntStream.range(2, ranks)
        .filter(ring -> ranks % ring == 0)
        .forEach(ring -> methods.add(new Method(Strategy.USP, ring, 0)));
    return methods;
  }

  static List<Method> onGpus(int ranks) {
    return all(ranks).stream().filter(method -> method.strategy() != Strategy.COLAI).toList();
  }

  static Method random(Strategy strategy, Random random, int ranks) {
    int[] rings = IntStream.rangeClosed(0, ranks).filter(r -> r == 0 || ranks % r == 0).toArray();
    return switch (strategy) {
      case USP -> new Method(strategy, rings[random.nextInt(rings.length)], 0);
      case ULYSSES, ALLGATHER -> new Method(strategy, 0, random.nextInt(6));
      default -> new Method(strategy, 0, 0);
    };
  }

  /** Builds the attention as a user would. */
  static SequenceParallelAttention attention(Method method, Communicator world) {
    var attention = SequenceParallelAttention.of(method.strategy(), world);
    if (method.ringSize() > 0) {
      return attention.withRingSize(method.ringSize());
    }
    return method.headGroups() > 0 ? attention.withHeadGroups(method.headGroups()) : attention;
  }
}
