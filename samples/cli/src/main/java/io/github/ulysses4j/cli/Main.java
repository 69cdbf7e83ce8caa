package io.github.ulysses4j.cli;

import io.github.ulysses4j.cli.attend.AttendCommand;
import io.github.ulysses4j.cli.compare.CompareCommand;
import io.github.ulysses4j.cli.console.BadInputException;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Seat;
import io.github.ulysses4j.cli.console.Version;
import io.github.ulysses4j.cli.doctor.DoctorCommand;
import io.github.ulysses4j.cli.infer.EvalCommand;
import io.github.ulysses4j.cli.infer.GenerateCommand;
import io.github.ulysses4j.cli.plan.PlanCommand;
import io.github.ulysses4j.cli.ranks.ProcessRankRunner;
import io.github.ulysses4j.cli.train.TrainCommand;
import java.io.IOException;
import java.util.Locale;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Spec;

/** The entry point. Results go to standard output; progress and messages go to standard error. */
@Command(
    name = "ulysses",
    description = "Exact attention over a sequence that is split across ranks.",
    synopsisSubcommandLabel = "COMMAND",
    mixinStandardHelpOptions = true,
    versionProvider = Version.class,
    footer = {
      "",
      "Run 'ulysses COMMAND --help' for a command's options.",
      "Exit status: 0 done, 1 failed, 2 bad input.",
      "Set ULYSSES_DEBUG=1 to see the stack trace of a failure."
    })
public final class Main implements Runnable {
  @Spec private CommandSpec spec;

  private Main() {}

  /** Runs one command, and exits with its status. */
  public static void main(String[] args) {
    Locale.setDefault(Locale.ROOT);
    System.getProperties()
        .putIfAbsent("java.util.logging.SimpleFormatter.format", "ulysses: %5$s%n");
    Seat seat;
    try {
      seat = Seat.ofProcess();
    } catch (IllegalStateException e) {
      System.exit(new Failures(CommandEnvironment.ofProcess(Seat.ALONE)).report(new BadInputException("", e)));
      return;
    }
    System.exit(run(CommandEnvironment.ofProcess(seat), args));
  }

  /** Runs one command, and returns its exit status. */
  static int run(CommandEnvironment env, String... args) {
    var failures = new Failures(env);
    var commandLine =
        new CommandLine(new Main())
            .addSubcommand(new AttendCommand(env))
            .addSubcommand(new TrainCommand(env))
            .addSubcommand(new GenerateCommand(env))
            .addSubcommand(new EvalCommand(env))
            .addSubcommand(CompareCommand.create(env, args))
            .addSubcommand(new DoctorCommand(env))
            .addSubcommand(new PlanCommand(env))
            .setOut(env.out())
            .setErr(env.err())
            .setExpandAtFiles(false)
            .setParameterExceptionHandler(
                (e, _) -> failures.report(env.seat().size() > 1 ? ProcessRankRunner.shareRefusal(env, e) : e))
            .setExecutionExceptionHandler((e, _, _) -> failures.report(e));
    try {
      int status = commandLine.execute(args);
      if (env.out().checkError()) {
        throw new IOException("Cannot write to standard output. Check where it is redirected.");
      }
      return status;
    } catch (IOException | RuntimeException | Error e) {
      return failures.report(e);
    } finally {
      env.err().flush();
    }
  }

  /** With no command, prints the usage. */
  @Override
  public void run() {
    spec.commandLine().usage(spec.commandLine().getOut());
  }
}
