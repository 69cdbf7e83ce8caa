package io.github.ulysses4j.cli.console;

import java.util.Locale;
import java.util.function.Supplier;

/** An option, a file or a job's size is at fault. The message says how to put it right. */
public final class BadInputException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  public BadInputException(String message) {
    super(message);
  }

  /** Adopts the library's refusal of something that the user gave. */
  public BadInputException(String prefix, Throwable refusal) {
    super(prefix + refusal.getMessage(), refusal);
  }

  /** Refuses with the formatted message unless the condition holds. */
  @SuppressWarnings("AnnotateFormatMethod")
  public // the annotation would be a dependency
  static void require(boolean condition, String format, Object... arguments) {
    if (!condition) {
      throw new BadInputException(String.format(Locale.ROOT, format, arguments));
    }
  }

  /**
   * Hands the user's values to the library, and blames the named option or tensor for a refusal.
   */
  public static <T> T blaming(String name, Supplier<T> call) {
    try {
      return call.get();
    } catch (IllegalArgumentException e) {
      throw new BadInputException(name + ": ", e);
    }
  }
}
