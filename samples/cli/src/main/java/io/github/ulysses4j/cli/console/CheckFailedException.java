package io.github.ulysses4j.cli.console;

/** A command's results are wrong: they differ from the float64 reference, or are not finite. */
public final class CheckFailedException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  public CheckFailedException(String message) {
    super(message);
  }
}
