package io.github.ulysses4j.gpucheck.process;

/** The outcome of a process, a step or a timing. */
public enum Status {
  PASSED,
  SKIPPED,
  FAILED,
  TIMED_OUT,
  CRASHED;

  public boolean isFailure() {
    return this != PASSED && this != SKIPPED;
  }
}
