package io.github.ulysses4j.gpucheck.process;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.ProcessBuilder.Redirect;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** A child process that answers requests, with one JSON object per line. Not thread-safe. */
public final class JsonLineProcess {
  private final ChildProcesses children;
  private final String name;
  private final Process process;

  /** The objects that the process has printed, followed by an empty one when its output ends. */
  private final BlockingQueue<Map<String, Object>> printed = new LinkedBlockingQueue<>();

  /** The process failed or did not answer in time, and is no longer running. */
  public static final class Failure extends Exception {
    private static final long serialVersionUID = 1;
    public final Status status;

    public Failure(Status status, String message) {
      super(message);
      this.status = status;
    }
  }

  /** Starts the process, whose standard error goes to the log NAME.err. */
  public JsonLineProcess(
      ChildProcesses children, String name, List<String> command, Map<String, String> variables)
      throws Failure {
    this.children = children;
    this.name = name;
    try {
      process = children.start(name, command, variables, Redirect.PIPE);
    } catch (IOException e) {
      throw new Failure(Status.FAILED, "It did not start: " + e.getMessage());
    }
    Thread.ofPlatform().daemon().start(this::readOutput);
  }

  /** Sends a request, and returns the response. */
  public Map<String, Object> request(Object request, Duration limit)
      throws Failure, IOException, InterruptedException {
    byte[] line = (ChildJson.MAPPER.asString(request) + "\n").getBytes(UTF_8);
    try {
      process.getOutputStream().write(line);
      process.getOutputStream().flush();
    } catch (IOException _) {
      // The process has ended. The wait for its response reports that, with the reason.
    }
    return next(limit);
  }

  /** Returns the next object that the process prints. */
  public Map<String, Object> next(Duration limit)
      throws Failure, IOException, InterruptedException {
    Map<String, Object> object = printed.poll(limit.toMillis(), TimeUnit.MILLISECONDS);
    if (object != null && !object.isEmpty()) {
      return object;
    }
    stop();
    if (object == null) {
      throw new Failure(
          Status.TIMED_OUT, "It was stopped after " + limit.toSeconds() + " s of silence.");
    }
    String lastError = ProcessResult.lastLine(children.logTail(name + ".err"));
    throw new Failure(Status.FAILED, ("It ended. " + lastError).strip());
  }

  public void stop() throws InterruptedException {
    children.stop(process);
  }

  private void readOutput() {
    try {
      process.inputReader(UTF_8).lines().forEach(line -> printed.addAll(ChildJson.objectsIn(line)));
    } catch (UncheckedIOException _) {
      // Stopping the program closes the pipe.
    } finally {
      printed.add(Map.of());
    }
  }
}
