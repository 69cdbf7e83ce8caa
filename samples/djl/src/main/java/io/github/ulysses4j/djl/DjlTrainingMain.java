package io.github.ulysses4j.djl;

import io.github.ulysses4j.attention.SequenceParallelAttention;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Placement;
import io.github.ulysses4j.collectives.Processes;
import io.github.ulysses4j.collectives.Ranks;
import java.util.Locale;

/** Trains on four threads, or under {@code mpirun} on its processes, and prints the loss. */
public final class DjlTrainingMain {
  private static final int STEPS = 60;
  private static final String TEXT =
      """
      Each rank holds a part of the sequence, and all of its heads. An all-to-all gives it the \
      whole sequence of a few heads instead. It attends over those, and a second all-to-all \
      brings its own tokens back. No rank ever holds every head of every token.
      """;

  private DjlTrainingMain() {}

  /** Takes no arguments. */
  public static void main(String[] args) {
    // Before any DJL class loads: by default DJL contacts a cloud metadata address.
    System.setProperty("OPT_OUT_TRACKING", "true");
    System.setProperty("ai.djl.offline", "true");

    if (Placement.fromEnvironment().isPresent()) {
      try (var world = Processes.defaults().withCpu().fromEnvironment()) {
        train(world);
      }
    } else {
      Ranks.run(4, DjlTrainingMain::train);
    }
  }

  private static void train(Communicator world) {
    int[] tokens = TEXT.chars().toArray();
    try (var replica = new Replica(world, SequenceParallelAttention.ulysses(world))) {
      for (int step = 1; step <= STEPS; step++) {
        float loss = replica.computeGradients(tokens);
        replica.update();
        if (world.rank() == 0 && (step == 1 || step % 10 == 0)) {
          System.out.printf(Locale.ROOT, "step %d: loss %.4f%n", step, loss);
        }
      }
    }
  }
}
