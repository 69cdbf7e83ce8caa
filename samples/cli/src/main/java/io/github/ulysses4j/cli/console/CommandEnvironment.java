package io.github.ulysses4j.cli.console;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.memory.Device;
import java.io.Console;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.Writer;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.BiFunction;
import java.util.function.LongConsumer;

/**
 * What a command takes from the process around it.
 *
 * @param interactive whether {@code err} is a terminal that can redraw a line
 * @param debug whether failures show their stack traces
 * @param seat its place among the processes of a launcher
 * @param kernels makes a rank's attention, as {@link LocalAttention#on(Device, LongConsumer)} does
 */
public record CommandEnvironment(
    PrintWriter out,
    PrintWriter err,
    boolean interactive,
    boolean debug,
    SystemInfo system,
    Seat seat,
    BiFunction<Device, LongConsumer, LocalAttention> kernels) {

  /** Only the leader's process has a standard output. */
  public static CommandEnvironment ofProcess(Seat seat) {
    return new CommandEnvironment(
        seat.rank() == 0
            ? new PrintWriter(System.out, true, utf8IfAscii(System.out.charset()))
            : new PrintWriter(Writer.nullWriter()),
        new PrintWriter(System.err, true, System.err.charset()),
        !"dumb".equals(System.getenv("TERM")) && standardErrorIsTerminal(),
        !System.getenv().getOrDefault("ULYSSES_DEBUG", "").isEmpty(),
        new SystemInfo(Path.of("/")),
        seat,
        LocalAttention::on);
  }

  /** With no locale set, Java would print a model's accents as question marks. */
  private static Charset utf8IfAscii(Charset charset) {
    return charset.equals(StandardCharsets.US_ASCII) ? StandardCharsets.UTF_8 : charset;
  }

  /** Prints one line on standard error, whatever characters a path or a file put in the text. */
  public void tell(String message) {
    err.println("ulysses: " + Text.oneLine(message));
  }

  @SuppressWarnings("SystemConsoleNull") // it can be null again from JDK 25
  private static boolean standardErrorIsTerminal() {
    try {
      String target = Files.readSymbolicLink(Path.of("/proc/self/fd/2")).toString();
      return target.startsWith("/dev/pts/") || target.startsWith("/dev/tty");
    } catch (IOException | UnsupportedOperationException _) {
      // Second best, because the console speaks only of standard input and output.
      Console console = System.console();
      return console != null && console.isTerminal();
    }
  }
}
