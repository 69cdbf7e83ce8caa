package io.github.ulysses4j.cli;

import io.github.ulysses4j.bindings.LibraryUnavailableException;
import io.github.ulysses4j.bindings.NativeCallException;
import io.github.ulysses4j.collectives.RankFailedException;
import io.github.ulysses4j.memory.MemoryLimitException;
import java.io.IOException;
import java.util.Objects;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.UnmatchedArgumentException;

/** Turns whatever a command threw into one message and an exit status. */
final class Failures {
  static final int DONE = 0;
  static final int FAILED = 1;
  static final int BAD_INPUT = 2;

  private final Host host;

  Failures(Host host) {
    this.host = host;
  }

  /** Prints the message, and returns the status. */
  int report(Throwable thrown) {
    host.tell(describe(thrown));
    if (host.debug()) {
      thrown.printStackTrace(host.err());
    }
    return switch (unwrap(thrown)) {
      case ParameterException _, BadInputException _, MemoryLimitException _ -> BAD_INPUT;
      default -> FAILED;
    };
  }

  static String describe(Throwable thrown) {
    Throwable cause = unwrap(thrown);
    return switch (cause) {
      case ParameterException e -> describeUsage(e);
      case BadInputException _,
          CheckFailedException _,
          LibraryUnavailableException _,
          MemoryLimitException _,
          NativeCallException _,
          RankFailedException _,
          IOException _ ->
          Objects.requireNonNullElse(cause.getMessage(), cause.toString());
      case OutOfMemoryError _ ->
          "Java ran out of memory (%s). Use fewer ranks, or set ULYSSES_JAVA_OPTS=-Xmx<size>."
              .formatted(cause.getMessage());
      default -> "Unexpected failure (%s). Set ULYSSES_DEBUG=1 to see where.".formatted(cause);
    };
  }

  private static Throwable unwrap(Throwable thrown) {
    Throwable cause = thrown.getCause();
    return thrown instanceof RankFailedException && cause != null ? unwrap(cause) : thrown;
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
