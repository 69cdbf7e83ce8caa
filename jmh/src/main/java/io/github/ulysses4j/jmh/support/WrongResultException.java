package io.github.ulysses4j.jmh.support;

/** A benchmark's result is wrong, so its time means nothing. */
public final class WrongResultException extends IllegalStateException {
  private static final long serialVersionUID = 1;

  public WrongResultException(String what, Number actual, Object expected) {
    super("%s is %s, but it should be %s.".formatted(what, actual, expected));
  }
}
