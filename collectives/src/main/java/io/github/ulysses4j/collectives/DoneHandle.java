package io.github.ulysses4j.collectives;

/** The handle of no work. */
enum DoneHandle implements Handle {
  INSTANCE;

  @Override
  public void await() {}

  @Override
  public boolean isDone() {
    return true;
  }
}
