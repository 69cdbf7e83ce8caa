package io.github.ulysses4j.gpucheck.process;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;

/** Runs child processes with time limits, and kills any that remain at exit. Thread-safe. */
public final class ChildProcesses implements AutoCloseable {
  /** The reason reported when the check runs out of time. jmh/record.py looks for its start. */
  public static final String NO_TIME = "No time was left for it; --minutes gives more.";

  private static final int TAIL_BYTES = 16 * 1024;
  // A process that is stuck in the driver may never die, and must not hold up the rest.
  private static final int SECONDS_TO_DIE = 5;

  private final Path logs;
  private final Set<Process> running = ConcurrentHashMap.newKeySet();
  private boolean closed;

  /** The processes run in the folder {@code logs}, so their output and JVM crash logs go there. */
  public ChildProcesses(Path logs) {
    this.logs = logs;
    Runtime.getRuntime().addShutdownHook(new Thread(this::close));
  }

  /** Returns the path of a file in the log folder, with special characters replaced by dashes. */
  public Path file(String name) {
    return logs.resolve(name.replaceAll("[^\\w.]+", "-"));
  }

  /** Runs a program with extra environment variables, and logs to NAME.out and NAME.err. */
  public ProcessResult run(
      String name, List<String> command, Map<String, String> variables, Duration limit)
      throws IOException, InterruptedException {
    if (!limit.isPositive()) {
      return new ProcessResult(Status.TIMED_OUT, NO_TIME, 0, "", "");
    }

    long start = System.nanoTime();
    Process process;
    try {
      process = start(name, command, variables, Redirect.to(file(name + ".out").toFile()));
    } catch (IOException e) {
      return new ProcessResult(Status.FAILED, "It did not start: " + e.getMessage(), 0, "", "");
    }
    boolean ended;
    try {
      process.getOutputStream().close();
      ended = process.waitFor(limit.toMillis(), TimeUnit.MILLISECONDS);
    } finally {
      stop(process);
    }
    double seconds = (double) TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - start) / 1000;
    Status status = Status.TIMED_OUT;
    String problem = "It was stopped at its limit of " + limit.toSeconds() + " s.";
    if (ended) {
      status = process.exitValue() == 0 ? Status.PASSED : Status.FAILED;
      problem = process.exitValue() == 0 ? "" : "It ended with status " + process.exitValue() + ".";
    }
    return new ProcessResult(
        status, problem, seconds, logTail(name + ".out"), logTail(name + ".err"));
  }

  /** Starts a program that runs until it is stopped, or until this object is closed. */
  public synchronized Process start(
      String name, List<String> command, Map<String, String> variables, Redirect output)
      throws IOException {
    if (closed) {
      throw new IOException("the check was interrupted.");
    }
    var builder = new ProcessBuilder(command).directory(logs.toFile());
    builder.redirectOutput(output).redirectError(Redirect.appendTo(file(name + ".err").toFile()));
    builder.environment().putAll(variables);
    Process process = builder.start();
    running.add(process);
    return process;
  }

  /** Kills a process and its descendants, and waits for it to end and so release the GPU. */
  public void stop(Process process) throws InterruptedException {
    kill(process);
    running.remove(process);
    process.waitFor(SECONDS_TO_DIE, TimeUnit.SECONDS);
  }

  String logTail(String fileName) throws IOException {
    return new String(lastBytes(file(fileName), TAIL_BYTES), UTF_8);
  }

  /** Returns the last {@code count} bytes of a file, or all of a shorter file. */
  public static byte[] lastBytes(Path file, int count) throws IOException {
    try (InputStream bytes = Files.newInputStream(file)) {
      bytes.skipNBytes(Math.max(0, Files.size(file) - count));
      return bytes.readNBytes(count);
    }
  }

  @Override
  public synchronized void close() {
    closed = true;
    running.forEach(ChildProcesses::kill);
  }

  private static void kill(Process process) {
    if (process.isAlive()) {
      // Listed first, because orphans no longer count as descendants.
      List<ProcessHandle> descendants = process.descendants().toList();
      process.destroyForcibly();
      descendants.forEach(ProcessHandle::destroyForcibly);
    }
  }
}
