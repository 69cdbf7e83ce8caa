package io.github.ulysses4j.cli.ranks;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.cli.console.CheckFailedException;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.SharedFailure;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.transformer.Refusal;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputFilter;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Objects;
import java.util.function.LongConsumer;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * One rank's communicator, with helpers to share small values and failures with the other ranks.
 * Rank 0 is the leader, which alone prints and writes reports. Only the rank's own thread uses it.
 */
public final class RankContext {
  /** The variable that a refusal names if the kernel rejects one of its system properties. */
  public static final String JAVA_OPTIONS = "ULYSSES_JAVA_OPTS";

  private static final ObjectInputFilter PLAIN_DATA =
      ObjectInputFilter.Config.createFilter("io.github.ulysses4j.**;java.lang.*;java.util.*;!*");

  private final Communicator world;
  private final CommandEnvironment env;

  private record StepFailure(int exitStatus, String message) implements Serializable {}

  public RankContext(Communicator world, CommandEnvironment env) {
    this.world = world;
    this.env = env;
  }

  public Communicator world() {
    return world;
  }

  public CommandEnvironment env() {
    return env;
  }

  public boolean isLeader() {
    return world.rank() == 0;
  }

  /**
   * Returns a kernel for this rank's device, which reports how many query-key pairs it has done.
   */
  public LocalAttention newKernel(LongConsumer progress) {
    return Refusal.blaming(JAVA_OPTIONS, () -> env.kernels().apply(world.device(), progress));
  }

  /** Prints the notices on the leader. Other ranks print nothing. */
  public void tell(List<String> notices) {
    if (isLeader()) {
      notices.forEach(env::tell);
    }
  }

  /** Returns all ranks' values on the leader, by rank, and none elsewhere. Every rank calls it. */
  public <T extends Serializable> List<T> gather(Class<T> type, T mine) {
    byte[][] all = world.allGatherBytes(serialize(mine));
    return isLeader() ? Stream.of(all).map(bytes -> deserialize(type, bytes)).toList() : List.of();
  }

  /** Runs the supplier on the leader only, and returns its value on every rank. */
  public <T extends Serializable> T broadcast(Class<T> type, Supplier<T> onLeader) {
    if (!isLeader()) {
      return receive(type);
    }
    T value = onLeader.get();
    var _ = world.broadcastBytes(serialize(value), 0);
    return value;
  }

  /** Receives the value of the leader's {@link #broadcast}, on any other rank. */
  public <T extends Serializable> T receive(Class<T> type) {
    return deserialize(type, world.broadcastBytes(new byte[0], 0));
  }

  /** As {@link #failTogether}, for a step that only the leader runs. Every rank calls it. */
  public void onLeader(Runnable check) {
    var _ =
        failTogether(
            () -> {
              if (isLeader()) {
                check.run();
              }
              return true;
            });
  }

  /**
   * Runs a step on every rank, and returns its result if it succeeded on all. The step must make no
   * collective call. A refusal does not abort the communicator, so the job can end cleanly.
   *
   * @throws SharedFailure on every rank, with the message of the lowest rank that failed
   */
  public <T> T failTogether(Supplier<T> step) {
    T result = null;
    byte[] mine = {}; // empty for success
    try {
      result = step.get();
    } catch (CheckFailedException | Refusal | UncheckedIOException e) {
      String where = isLeader() ? "" : "On rank %d: ".formatted(world.rank());
      mine = serialize(new StepFailure(Failures.statusOf(e), where + Failures.describe(e)));
    }
    for (byte[] bytes : world.allGatherBytes(mine)) {
      if (bytes.length > 0) {
        discard(result);
        StepFailure first = deserialize(StepFailure.class, bytes);
        throw new SharedFailure(first.message(), first.exitStatus());
      }
    }
    return Objects.requireNonNull(result);
  }

  private static byte[] serialize(Serializable value) {
    var bytes = new ByteArrayOutputStream();
    try (var out = new ObjectOutputStream(bytes)) {
      out.writeObject(value);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return bytes.toByteArray();
  }

  private static <T> T deserialize(Class<T> type, byte[] bytes) {
    try (var in = new ObjectInputStream(new ByteArrayInputStream(bytes))) {
      in.setObjectInputFilter(PLAIN_DATA);
      return type.cast(in.readObject());
    } catch (IOException | ClassNotFoundException e) {
      throw new IllegalStateException("Another rank runs another version of this program", e);
    }
  }

  private static void discard(@Nullable Object result) {
    if (result instanceof AutoCloseable resource) {
      try {
        resource.close();
      } catch (Exception _) {
        // The other rank's failure is the one to report.
      }
    }
  }
}
