package io.github.ulysses4j.gpucheck;

/** The outcome of a suite or a timing. */
enum Status {
  PASSED,
  SKIPPED,
  FAILED,
  TIMED_OUT,
  CRASHED;

  boolean isFailure() {
    return this != PASSED && this != SKIPPED;
  }
}
