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

/** Runs programs with a time limit. None outlives this object or the JVM. Thread-safe. */
public final class Children implements AutoCloseable {
  /** What stands for a step that the check had no time to start. */
  public static final String NO_TIME = "No time was left for it; --minutes gives more.";

  private static final int TAIL_BYTES = 16 * 1024;
  // A process that is stuck in the driver may never die, and must not hold up the rest.
  private static final int SECONDS_TO_DIE = 5;

  private final Path logs;
  private final Set<Process> running = ConcurrentHashMap.newKeySet();
  private boolean closed;

  /** The programs leave their output in this folder, and JVMs their crash logs. */
  public Children(Path logs) {
    this.logs = logs;
    Runtime.getRuntime().addShutdownHook(new Thread(this::close));
  }

  /** Returns a place among the logs. */
  public Path file(String name) {
    return logs.resolve(name.replaceAll("[^\\w.]+", "-"));
  }

  /** Runs a program with these further variables. Its logs are NAME.out and NAME.err. */
  public Exit run(String name, List<String> command, Map<String, String> variables, Duration limit)
      throws IOException, InterruptedException {
    if (!limit.isPositive()) {
      return new Exit(NO_TIME, true, 0, "", "");
    }
    Path out = file(name + ".out");
    long start = System.nanoTime();
    Process process;
    try {
      process = start(name, command, variables, Redirect.to(out.toFile()));
    } catch (IOException e) {
      return new Exit("It did not start: " + e.getMessage(), false, 0, "", "");
    }
    boolean ended;
    try {
      process.getOutputStream().close();
      ended = process.waitFor(limit.toMillis(), TimeUnit.MILLISECONDS);
    } finally {
      stop(process);
    }
    double seconds = (double) TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - start) / 1000;
    String problem;
    if (ended) {
      problem = process.exitValue() == 0 ? "" : "It ended with status " + process.exitValue() + ".";
    } else {
      problem = "It was stopped at its limit of " + limit.toSeconds() + " s.";
    }
    return new Exit(problem, !ended, seconds, tail(out), errorsOf(name));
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

  /** Kills a program and its descendants, and waits until it has let go of the GPU. */
  public void stop(Process process) throws InterruptedException {
    kill(process);
    running.remove(process);
    process.waitFor(SECONDS_TO_DIE, TimeUnit.SECONDS);
  }

  /** Returns the end of what the programs of this name wrote to standard error. */
  String errorsOf(String name) throws IOException {
    return tail(file(name + ".err"));
  }

  @Override
  public synchronized void close() {
    closed = true;
    running.forEach(Children::kill);
  }

  private static void kill(Process process) {
    if (process.isAlive()) {
      List<ProcessHandle> descendants = process.descendants().toList(); // while they have a parent
      process.destroyForcibly();
      descendants.forEach(ProcessHandle::destroyForcibly);
    }
  }

  private static String tail(Path log) throws IOException {
    try (InputStream bytes = Files.newInputStream(log)) {
      bytes.skipNBytes(Math.max(0, Files.size(log) - TAIL_BYTES));
      return new String(bytes.readNBytes(TAIL_BYTES), UTF_8);
    }
  }
}
