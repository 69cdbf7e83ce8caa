package io.github.ulysses4j.memory;

/** An allocation would pass a pool's limit, or the system refused it. The pool stays usable. */
public final class MemoryLimitException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** Makes an exception whose message says what was needed and what there was. */
  public MemoryLimitException(String message) {
    super(message);
  }
}
