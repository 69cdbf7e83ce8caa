package io.github.ulysses4j.cli;

import io.github.ulysses4j.cli.attend.AttendCommand;
import io.github.ulysses4j.cli.compare.CompareCommand;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Converters;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.Version;
import io.github.ulysses4j.cli.doctor.DoctorCommand;
import io.github.ulysses4j.cli.infer.EvalCommand;
import io.github.ulysses4j.cli.infer.GenerateCommand;
import io.github.ulysses4j.cli.plan.PlanCommand;
import io.github.ulysses4j.cli.ranks.ProcessRankRunner;
import io.github.ulysses4j.cli.train.TrainCommand;
import io.github.ulysses4j.collectives.Placement;
import io.github.ulysses4j.transformer.Refusal;
import java.io.IOException;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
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
    Optional<Placement> placement;
    try {
      placement = Placement.fromEnvironment();
    } catch (IllegalStateException e) {
      var failures = new Failures(CommandEnvironment.ofProcess(Optional.empty()));
      System.exit(failures.report(Refusal.causedBy(e)));
      return;
    }
    System.exit(run(CommandEnvironment.ofProcess(placement), args));
  }

  /** Runs one command, and returns its exit status. */
  static int run(CommandEnvironment env, String... args) {
    var failures = new Failures(env);
    var commandLine = new CommandLine(new Main());
    for (Object command :
        List.of(
            new AttendCommand(env),
            new TrainCommand(env),
            new GenerateCommand(env),
            new EvalCommand(env),
            new CompareCommand(env),
            new DoctorCommand(env),
            new PlanCommand(env))) {
      commandLine.addSubcommand(specOf(command, List.of(args)));
    }
    Converters.registerAll(commandLine);
    commandLine
        .setOut(env.out())
        .setErr(env.err())
        .setExpandAtFiles(false)
        .setParameterExceptionHandler(
            (e, _) ->
                failures.report(env.processes() > 1 ? ProcessRankRunner.shareRefusal(env, e) : e))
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

  /**
   * Reading every command's options by reflection would slow each start, so a command that the
   * arguments do not name gets only the name and header that the main help lists.
   */
  private static CommandSpec specOf(Object command, List<String> args) {
    Command about = command.getClass().getAnnotation(Command.class);
    CommandSpec spec =
        !args.contains(about.name())
            ? CommandSpec.create().name(about.name())
            : command instanceof CompareCommand compare
                ? compare.createSpec()
                : CommandSpec.forAnnotatedObject(command);
    spec.usageMessage().header(about.header()).sortOptions(false).abbreviateSynopsis(true);
    return spec;
  }

  /** With no command, prints the usage. */
  @Override
  public void run() {
    spec.commandLine().usage(spec.commandLine().getOut());
  }
}
