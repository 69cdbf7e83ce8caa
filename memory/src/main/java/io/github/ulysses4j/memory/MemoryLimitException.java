package io.github.ulysses4j.memory;

/** An allocation would exceed a pool's limit, or the system refused it. The pool stays usable. */
public final class MemoryLimitException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** The message says how much memory was needed, and how much was available. */
  public MemoryLimitException(String message) {
    super(message);
  }
}
