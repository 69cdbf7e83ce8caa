package io.github.ulysses4j.cli;

/** The library's results differ from the float64 reference by more than their type explains. */
final class CheckFailedException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  CheckFailedException(String message) {
    super(message);
  }
}
