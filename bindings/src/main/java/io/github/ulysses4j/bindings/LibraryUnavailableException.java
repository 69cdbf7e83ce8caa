package io.github.ulysses4j.bindings;

/** A native library is missing or unusable. The message lists the places tried, and the fix. */
public final class LibraryUnavailableException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** Creates the exception with a message that gives the reason and how to fix it. */
  public LibraryUnavailableException(String message) {
    super(message);
  }
}
