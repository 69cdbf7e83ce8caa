package io.github.ulysses4j.collectives;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.memory.TensorArena;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiConsumer;
import java.util.function.BiFunction;

/**
 * Runs a test's body on every rank of a new world. Unlike {@link Ranks#run}, it lets each rank
 * inspect a failure of the world undisturbed. It checks that no rank leaves pool memory in use.
 */
public final class Worlds {
  private final BiFunction<Integer, Duration, List<Communicator>> connector;
  private final boolean meetOnHost;

  public Worlds(BiFunction<Integer, Duration, List<Communicator>> connector) {
    this(connector, true);
  }

  public Worlds(BiFunction<Integer, Duration, List<Communicator>> connector, boolean meetOnHost) {
    this.connector = connector;
    this.meetOnHost = meetOnHost;
  }

  /** See {@link CommunicatorContract#meetsOnHost}. */
  boolean meetOnHost() {
    return meetOnHost;
  }

  /** Runs a body in which a rank goes missing. Processes may need their timeout to notice that. */
  void runLosingARank(int ranks, BiConsumer<Communicator, TensorArena> body) {
    run(ranks, Duration.ofSeconds(meetOnHost ? 30 : 3), body);
  }

  /**
   * As {@link #runLosingARank}, for a body in which no call must succeed first, so that the timeout
   * can be short.
   */
  void runWithoutARank(int ranks, BiConsumer<Communicator, TensorArena> body) {
    run(ranks, Duration.ofMillis(meetOnHost ? 30_000 : 200), body);
  }

  /**
   * Returns the failure that these calls end in, at the latest point where the transport must throw
   * it.
   */
  public RankFailedException failureOf(Communicator world, Runnable calls) {
    return Fixtures.failureOf(
        () -> {
          calls.run();
          if (!meetOnHost) {
            world.synchronize();
          }
        });
  }

  public void run(int ranks, BiConsumer<Communicator, TensorArena> body) {
    run(ranks, Duration.ofSeconds(30), body);
  }

  public void run(int ranks, Duration timeout, BiConsumer<Communicator, TensorArena> body) {
    List<Throwable> thrown = Collections.synchronizedList(new ArrayList<>());
    List<CompletableFuture<Void>> running =
        connector.apply(ranks, timeout).stream()
            .map(
                world ->
                    CompletableFuture.runAsync(
                        () -> runRank(world, body, thrown),
                        task -> Thread.ofPlatform().daemon().start(task)))
            .toList();
    running.forEach(CompletableFuture::join);
    if (!thrown.isEmpty()) {
      throw new AssertionError("A rank threw " + thrown.getFirst(), thrown.getFirst());
    }
  }

  private static void runRank(
      Communicator world, BiConsumer<Communicator, TensorArena> body, List<Throwable> thrown) {
    try (world;
        var arena = TensorArena.on(world.device())) {
      try {
        body.accept(world, arena);
      } catch (Throwable t) {
        thrown.add(t);
        world.abort(t);
      }
    }
    assertThat(world.device().memory().liveBytes()).as("bytes in use on %s", world).isZero();
  }
}
