package io.github.ulysses4j.cli.console;

/** A failure that all ranks have agreed on, and that each throws. Only the leader prints it. */
public final class SharedFailure extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final int status;
  private final boolean printed;

  public SharedFailure(String message, int status) {
    this(message, status, false);
  }

  private SharedFailure(String message, int status, boolean printed) {
    super(message);
    this.status = status;
    this.printed = printed;
  }

  public int status() {
    return status;
  }

  boolean isPrinted() {
    return printed;
  }

  /** Returns a copy that is marked as printed, so that it is not printed again. */
  public SharedFailure asPrinted() {
    return new SharedFailure(String.valueOf(getMessage()), status, true);
  }
}
