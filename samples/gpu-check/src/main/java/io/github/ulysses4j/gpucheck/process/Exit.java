package io.github.ulysses4j.gpucheck.process;

/**
 * How a program ended, with the ends of its two outputs.
 *
 * @param problem empty if it exited with status 0
 */
public record Exit(String problem, boolean timedOut, double seconds, String out, String err) {
  public boolean succeeded() {
    return problem.isEmpty();
  }

  /** Returns the problem, and the last line that the program complained in. */
  public String explanation() {
    return (problem + " " + err.strip().lines().reduce("", (_, last) -> last)).strip();
  }
}
