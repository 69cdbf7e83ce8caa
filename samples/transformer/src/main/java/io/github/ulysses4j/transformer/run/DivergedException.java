package io.github.ulysses4j.transformer.run;

/** The loss or its gradient is not finite. All ranks throw it at the same step. */
public final class DivergedException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  DivergedException(String message) {
    super(message);
  }
}
