package io.github.ulysses4j.gpucheck.process;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.ProcessBuilder.Redirect;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** A running program that reads and writes JSON objects, one on a line. For one thread. */
public final class Conversation {
  private final Children children;
  private final String name;
  private final Process process;

  /** The objects that it has printed, and then an empty value once its output has ended. */
  private final BlockingQueue<Optional<JsonNode>> printed = new LinkedBlockingQueue<>();

  /** The program ended or fell silent, and has been stopped. */
  public static final class Lost extends Exception {
    private static final long serialVersionUID = 1;
    private final Status status;

    public Lost(Status status, String message) {
      super(message);
      this.status = status;
    }

    public Status status() {
      return status;
    }
  }

  /** Starts the program. Its log is NAME.err. */
  public Conversation(
      Children children, String name, List<String> command, Map<String, String> variables)
      throws Lost {
    this.children = children;
    this.name = name;
    try {
      process = children.start(name, command, variables, Redirect.PIPE);
    } catch (IOException e) {
      throw new Lost(Status.FAILED, "It did not start: " + e.getMessage());
    }
    Thread.ofPlatform().daemon().start(this::listen);
  }

  /** Sends an object, and returns the answer. */
  public JsonNode ask(Object request, Duration limit)
      throws Lost, IOException, InterruptedException {
    byte[] line = (Json.MAPPER.writeValueAsString(request) + "\n").getBytes(UTF_8);
    try {
      process.getOutputStream().write(line);
      process.getOutputStream().flush();
    } catch (IOException _) {
      // It has ended, which the wait for its answer reports with the reason.
    }
    return next(limit);
  }

  /** Returns the next object that the program prints. */
  @SuppressWarnings("NullOptional") // poll's way of saying that the time is up
  public JsonNode next(Duration limit) throws Lost, IOException, InterruptedException {
    Optional<JsonNode> object = printed.poll(limit.toMillis(), TimeUnit.MILLISECONDS);
    if (object != null && object.isPresent()) {
      return object.get();
    }
    stop();
    if (object == null) {
      throw new Lost(
          Status.TIMED_OUT, "It was stopped after " + limit.toSeconds() + " s of silence.");
    }
    var exit = new Exit("It ended.", false, 0, "", children.errorsOf(name));
    throw new Lost(Status.FAILED, exit.explanation());
  }

  public void stop() throws InterruptedException {
    children.stop(process);
  }

  private void listen() {
    try {
      process
          .inputReader(UTF_8)
          .lines()
          .map(Json::parse)
          .filter(Optional::isPresent)
          .forEach(printed::add);
    } catch (UncheckedIOException _) {
      // Stopping the program closes the pipe.
    } finally {
      printed.add(Optional.empty());
    }
  }
}
