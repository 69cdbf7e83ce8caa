package io.github.ulysses4j.bindings;

/** A native library is missing or unusable. The message lists the places tried, and the setting. */
public final class LibraryUnavailableException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** Takes a message that gives the reason and the way out. */
  public LibraryUnavailableException(String message) {
    super(message);
  }
}
