package io.github.ulysses4j.gpucheck;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeUnit;

/** Runs programs with a time limit. None outlives this object or the JVM. Thread-safe. */
final class Children implements AutoCloseable {
  private static final int TAIL_BYTES = 16 * 1024;
  // A process that is stuck in the driver may never die, and must not hold up the rest.
  private static final int SECONDS_TO_DIE = 5;

  // Up to four seconds. A wait in a Hopper kernel then traps, so that a fault cannot hang the GPU.
  private static final int WAIT_LIMIT = 4_000_000;

  private final Path logs;
  private final Set<Process> running = ConcurrentHashMap.newKeySet();
  private boolean closed;

  /**
   * How a program ended, with the ends of its two outputs.
   *
   * @param problem empty if it exited with status 0
   */
  record Exit(String problem, boolean timedOut, double seconds, String out, String err) {
    boolean succeeded() {
      return problem.isEmpty();
    }

    /** Returns the problem, and the last line that the program complained in. */
    String explanation() {
      return (problem + " " + err.strip().lines().reduce("", (_, last) -> last)).strip();
    }
  }

  /** The programs leave their output in this folder, and JVMs their crash logs. */
  Children(Path logs) {
    this.logs = logs;
    Runtime.getRuntime().addShutdownHook(new Thread(this::close));
  }

  /** Returns the command that runs a class in another JVM like this one. */
  static List<String> java(Class<?> main, String... arguments) {
    var command = new ArrayList<String>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(
        List.of(
            "-XX:+UseSerialGC",
            "-XX:-UsePerfData",
            "-XX:-CreateCoredumpOnCrash",
            "--add-modules=jdk.incubator.vector",
            "--enable-native-access=ALL-UNNAMED",
            "-Dulysses4j.cuda.waitLimit=" + WAIT_LIMIT,
            "-cp",
            System.getProperty("java.class.path"),
            main.getName()));
    command.addAll(List.of(arguments));
    return command;
  }

  /** Returns the {@code ulysses} command. */
  static List<String> ulysses(String... arguments) {
    return java(io.github.ulysses4j.cli.Main.class, arguments);
  }

  Path file(String name) {
    return logs.resolve(name);
  }

  /** Runs a program with these further variables. Its logs are NAME.out and NAME.err. */
  Exit run(String name, List<String> command, Map<String, String> variables, Duration limit)
      throws IOException, InterruptedException {
    if (!limit.isPositive()) {
      return new Exit("No time was left for it; --limit gives more.", true, 0, "", "");
    }
    Path out = file(name + ".out");
    Path err = file(name + ".err");
    var builder = new ProcessBuilder(command).directory(logs.toFile());
    builder.redirectOutput(out.toFile()).redirectError(err.toFile());
    builder.environment().putAll(variables);
    long start = System.nanoTime();
    Process process;
    try {
      process = start(builder);
    } catch (IOException e) {
      return new Exit("It did not start: " + e.getMessage(), false, 0, "", "");
    }
    boolean ended;
    try {
      process.getOutputStream().close();
      ended = process.waitFor(limit.toMillis(), TimeUnit.MILLISECONDS);
    } finally {
      kill(process);
      running.remove(process);
    }
    process.waitFor(SECONDS_TO_DIE, TimeUnit.SECONDS);
    double seconds = (double) TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - start) / 1000;
    String problem;
    if (ended) {
      problem = process.exitValue() == 0 ? "" : "It ended with status " + process.exitValue() + ".";
    } else {
      problem = "It was stopped at its limit of " + limit.toSeconds() + " s.";
    }
    return new Exit(problem, !ended, seconds, tail(out), tail(err));
  }

  @Override
  public synchronized void close() {
    closed = true;
    running.forEach(Children::kill);
  }

  private synchronized Process start(ProcessBuilder builder) throws IOException {
    if (closed) {
      throw new IOException("the check was interrupted.");
    }
    Process process = builder.start();
    running.add(process);
    return process;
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
