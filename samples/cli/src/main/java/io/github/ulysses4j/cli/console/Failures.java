package io.github.ulysses4j.cli.console;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.NativeCallException;
import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.memory.MemoryLimitException;
import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Objects;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.UnmatchedArgumentException;

/** Turns whatever a command threw into one message and an exit status. */
public final class Failures {
  public static final int DONE = 0;
  public static final int FAILED = 1;
  public static final int BAD_INPUT = 2;

  /** A launcher kills all processes once one fails, so the others wait this long for the leader. */
  private static final Duration HEAD_START = Duration.ofSeconds(1);

  private final CommandEnvironment env;

  /** A signal has told this process to end. */
  public static final class Stopped extends RuntimeException {
    private static final long serialVersionUID = 1L;

    public Stopped() {
      super("A signal told the process to end.");
    }

    /** The other ranks receive this text as the cause of the abort, and print it. */
    @Override
    @SuppressWarnings("OverrideThrowableToString")
    public String toString() {
      return String.valueOf(getMessage());
    }
  }

  public Failures(CommandEnvironment env) {
    this.env = env;
  }

  /** Prints the message unless another process does, and returns the status. */
  public int report(Throwable thrown) {
    Throwable cause = unwrap(thrown);
    if (cause instanceof SharedFailure shared && shared.isPrinted()) {
      return shared.status();
    }
    if (env.processRank() == 0) {
      print("", thrown);
    } else {
      reportAsFollower(thrown, cause);
    }
    return statusOf(thrown);
  }

  /**
   * Reports on a rank other than the leader. The rank prints its own failure at once. It prints
   * another rank's failure too, after a delay, because the rank that failed may be the leader.
   */
  private void reportAsFollower(Throwable thrown, Throwable cause) {
    String prefix = "On rank %d: ".formatted(env.processRank());
    boolean isOwnFailure =
        switch (cause) {
          case SharedFailure _, Stopped _, RankFailedException _ -> false;
          default -> true;
        };
    if (isOwnFailure) {
      print(prefix, thrown);
    }
    letLeaderFinish();
    if (cause instanceof RankFailedException) {
      print(prefix, thrown);
    }
  }

  private void print(String prefix, Throwable thrown) {
    env.tell(prefix + describe(thrown));
    if (env.debug()) {
      thrown.printStackTrace(env.err());
    }
  }

  /** Waits while the leader prints and removes its temporary files. */
  public static void letLeaderFinish() {
    try {
      Thread.sleep(HEAD_START);
    } catch (InterruptedException _) {
      Thread.currentThread().interrupt();
    }
  }

  /** Removes a hook, and returns false if that is too late because the JVM is shutting down. */
  public static boolean removeShutdownHook(Thread hook) {
    try {
      Runtime.getRuntime().removeShutdownHook(hook);
      return true;
    } catch (IllegalStateException _) {
      return false;
    }
  }

  public static boolean isShuttingDown() {
    return !removeShutdownHook(new Thread(() -> {}));
  }

  public static int statusOf(Throwable thrown) {
    return switch (unwrap(thrown)) {
      case SharedFailure shared -> shared.status();
      case ParameterException _, MemoryLimitException _, Refusal _ -> BAD_INPUT;
      default -> FAILED;
    };
  }

  public static String describe(Throwable thrown) {
    Throwable cause = unwrap(thrown);
    return switch (cause) {
      case ParameterException e -> describeUsage(e);
      case CheckFailedException _,
          LibraryUnavailableException _,
          MemoryLimitException _,
          NativeCallException _,
          RankFailedException _,
          Refusal _,
          SharedFailure _,
          Stopped _,
          IOException _ ->
          Objects.requireNonNullElse(cause.getMessage(), cause.toString());
      case OutOfMemoryError _ ->
          "Java ran out of memory (%s). Use fewer ranks, or set ULYSSES_JAVA_OPTS=-Xmx<size>."
              .formatted(cause.getMessage());
      // After a signal, the JDK refuses new shutdown hooks and files to delete on exit.
      case IllegalStateException _ when isShuttingDown() -> describe(new Stopped());
      default -> "Unexpected failure (%s). Set ULYSSES_DEBUG=1 to see where.".formatted(cause);
    };
  }

  public static Throwable unwrap(Throwable thrown) {
    Throwable cause = thrown.getCause();
    boolean wraps = thrown instanceof RankFailedException || thrown instanceof UncheckedIOException;
    return wraps && cause != null ? unwrap(cause) : thrown;
  }

  private static String describeUsage(ParameterException e) {
    String problem = String.valueOf(e.getMessage()).replaceFirst("\\.?$", ".");
    if (e instanceof UnmatchedArgumentException unmatched
        && !unmatched.getSuggestions().isEmpty()) {
      problem += " Did you mean %s?".formatted(String.join(" or ", unmatched.getSuggestions()));
    }
    return "%s See '%s --help'."
        .formatted(problem, e.getCommandLine().getCommandSpec().qualifiedName());
  }
}
