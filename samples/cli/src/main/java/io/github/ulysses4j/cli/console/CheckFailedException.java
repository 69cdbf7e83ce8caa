package io.github.ulysses4j.cli.console;

/** The library's results differ from the float64 reference by more than their type explains. */
public final class CheckFailedException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  public CheckFailedException(String message) {
    super(message);
  }
}
