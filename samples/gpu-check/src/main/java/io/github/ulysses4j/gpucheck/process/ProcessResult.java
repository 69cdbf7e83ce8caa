package io.github.ulysses4j.gpucheck.process;

/**
 * How a child process ended, with the last 16 KiB of its standard output and standard error.
 *
 * @param problem what went wrong; empty if the process exited with status 0
 */
public record ProcessResult(Status status, String problem, double seconds, String out, String err) {
  public boolean succeeded() {
    return status == Status.PASSED;
  }

  /** Returns the problem, followed by the last line of standard error. */
  public String explanation() {
    return (problem + " " + lastLine(err)).strip();
  }

  public static String lastLine(String text) {
    return text.strip().lines().reduce("", (_, last) -> last);
  }
}
