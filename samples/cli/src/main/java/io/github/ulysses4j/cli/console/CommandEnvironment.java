package io.github.ulysses4j.cli.console;

import io.github.ulysses4j.attention.LocalAttention;
import io.github.ulysses4j.collectives.Placement;
import io.github.ulysses4j.memory.Device;
import java.io.Console;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.Writer;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import java.util.function.BiFunction;
import java.util.function.LongConsumer;

/**
 * What a command uses of its process. Tests pass their own streams, system and kernels.
 *
 * @param interactive whether {@code err} is a terminal that can redraw a line
 * @param debug whether failures show their stack traces
 * @param placement where a launcher such as {@code mpirun} put this process, if one started it
 * @param kernels makes a rank's kernel, as {@link LocalAttention#on(Device, LongConsumer)} does
 */
public record CommandEnvironment(
    PrintWriter out,
    PrintWriter err,
    boolean interactive,
    boolean debug,
    SystemInfo system,
    Optional<Placement> placement,
    BiFunction<Device, LongConsumer, LocalAttention> kernels) {

  /** Returns the real process's environment. Standard output is discarded except on rank 0. */
  public static CommandEnvironment ofProcess(Optional<Placement> placement) {
    return new CommandEnvironment(
        placement.map(Placement::rank).orElse(0) == 0
            ? new PrintWriter(System.out, true, utf8IfAscii(System.out.charset()))
            : new PrintWriter(Writer.nullWriter()),
        new PrintWriter(System.err, true, System.err.charset()),
        !"dumb".equals(System.getenv("TERM")) && standardErrorIsTerminal(),
        !System.getenv().getOrDefault("ULYSSES_DEBUG", "").isEmpty(),
        new SystemInfo(Path.of("/")),
        placement,
        LocalAttention::on);
  }

  /** Returns this process's rank among the launcher's processes, or 0 without a launcher. */
  public int processRank() {
    return placement.map(Placement::rank).orElse(0);
  }

  /** Returns how many processes the job has. */
  public int processes() {
    return placement.map(Placement::size).orElse(1);
  }

  /** Returns how many of the job's processes run on this host. */
  public int localProcesses() {
    return placement.map(Placement::localSize).orElse(1);
  }

  public boolean isMpirun() {
    return placement.filter(Placement::isMpirun).isPresent();
  }

  /**
   * Returns whether each of a launcher's processes is one rank. A single task of {@code srun} may
   * be a shell, or be meant to drive several GPUs, so it runs its ranks as threads.
   */
  public boolean launcherSetsRanks() {
    return processes() > 1 || isMpirun();
  }

  /** With no locale set, Java would print a model's non-ASCII text as question marks. */
  private static Charset utf8IfAscii(Charset charset) {
    return charset.equals(StandardCharsets.US_ASCII) ? StandardCharsets.UTF_8 : charset;
  }

  /**
   * Prints a message on standard error as one line, even if a path or a file put line breaks in it.
   */
  public void tell(String message) {
    err.println("ulysses: " + Text.oneLine(message));
  }

  @SuppressWarnings("SystemConsoleNull") // it can be null again from JDK 25
  private static boolean standardErrorIsTerminal() {
    try {
      String target = Files.readSymbolicLink(Path.of("/proc/self/fd/2")).toString();
      return target.startsWith("/dev/pts/") || target.startsWith("/dev/tty");
    } catch (IOException | UnsupportedOperationException _) {
      // A fallback only: Console describes standard input and output, not standard error.
      Console console = System.console();
      return console != null && console.isTerminal();
    }
  }
}
