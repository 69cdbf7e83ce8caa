package io.github.ulysses4j.cli.doctor;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.cli.attend.AttendRun;
import io.github.ulysses4j.cli.attend.FileLayout;
import io.github.ulysses4j.cli.attend.AttentionJob;
import io.github.ulysses4j.cli.attend.RandomInputs;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Json;
import io.github.ulysses4j.cli.console.SystemInfo;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.console.Version;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.RankRunner;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.Device;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

/**
 * {@code ulysses doctor}: looks at this machine and tries it out. It opens no connection of its
 * own.
 */
@Command(
    name = "doctor",
    sortOptions = false,
    abbreviateSynopsis = true,
    header = "Show what this machine offers, what is missing, and how to get it.",
    description = {
      "",
      "It also runs a small attention with these options, and checks it against float64.",
      ""
    })
public final class DoctorCommand implements Callable<Integer> {
  private static final Pattern VECTOR_KERNEL = Pattern.compile("cpu-vector-(\\d+)");

  /** Ends in a partial tile, and divides evenly among no usual number of ranks. */
  private static final int SELF_CHECK_TOKENS = 131;

  private final CommandEnvironment env;

  @Mixin private CommonOptions common;

  private record SelfCheck(boolean passed, String detail, String place, Json json) {}

  public DoctorCommand(CommandEnvironment env) {
    this.env = env;
  }

  @Override
  public Integer call() throws IOException {
    SelfCheck check;
    try (var runner = RankRunner.open(env, common)) {
      check = selfCheck(runner);
      // Within the crew, since a launcher may end this process as soon as another has failed.
      if (env.seat().rank() == 0) {
        print(check, new GpuSurvey());
      }
    }
    return check.passed() ? Failures.DONE : Failures.FAILED;
  }

  private void print(SelfCheck check, GpuSurvey gpus) {
    if (common.json) {
      env.out().println(json(check, gpus));
    } else {
      lines(check, gpus).forEach(env.out()::println);
    }
  }

  private SelfCheck selfCheck(RankRunner runner) throws IOException {
    Deployment deployment = runner.deployment();
    // On a GPU the kernels that matter are those on the tensor cores, which f32 does not use.
    var shape =
        AttentionShape.of(deployment.isCuda() ? DType.BF16 : DType.F32, 1, 4, 32).withKvHeads(2);
    AttentionJob job =
        RandomInputs.job(
            shape,
            SELF_CHECK_TOKENS,
            AttentionOptions.causal(),
            common.seed(),
            FileLayout.Order.BSHD);
    Json json = deployment.addTo(new Json());
    try (var progress = Progress.start(env)) {
      String summary =
          runner.call(
                  context ->
                      new AttendRun(
                              context,
                              common,
                              common.scheme(context.world().size()),
                              deployment,
                              progress,
                              job)
                          .run(1, null, null))
              .map(report -> report.checkResult().summary())
              .orElse("");
      return new SelfCheck(true, summary, deployment.describe(), json);
    } catch (RuntimeException e) {
      if (Failures.statusOf(e) == Failures.BAD_INPUT || env.seat().rank() > 0) {
        throw e;
      }
      if (env.debug()) {
        e.printStackTrace(env.err());
      }
      return new SelfCheck(false, Failures.describe(e), deployment.describe(), json);
    }
  }

  private List<String> lines(SelfCheck check, GpuSurvey gpus) {
    SystemInfo system = env.system();
    var lines = new ArrayList<String>();
    lines.add(Text.row("ulysses4j", Version.number()));
    lines.add(Text.row("JDK", Runtime.version() + ", " + System.getProperty("java.vendor")));
    lines.add(Text.row("System", system()));
    lines.add(Text.row("Processor", system.processorName()));
    lines.add(Text.row("Threads", String.valueOf(Device.cpu().workers().threads())));
    lines.add(Text.row("Vectors", vectorBits() == 0 ? "not in use" : vectorBits() + " bits"));
    lines.add(Text.row("Kernel", kernel()));
    lines.add(Text.row("Memory", Text.bytes((double) system.availableBytes()) + " available"));
    lines.addAll(gpus.lines());
    lines.add(Text.row("Strategies", String.join(", ", strategies())));
    lines.add(Text.row("Self-check", check.detail()));
    lines.add(Text.row("Checked on", check.place()));
    for (MissingComponent missing : missing(gpus)) {
      lines.add(Text.row("Missing", missing.what() + ": " + missing.remedy()));
    }
    return lines;
  }

  private Json json(SelfCheck check, GpuSurvey gpus) {
    return gpus.addTo(new Json())
        .with("version", Version.number())
        .with("jdk", Runtime.version())
        .with("jdkVendor", System.getProperty("java.vendor"))
        .with("system", system())
        .with("processor", env.system().processorName())
        .with("threads", Device.cpu().workers().threads())
        .with("vectorBits", vectorBits())
        .with("kernel", kernel())
        .with("availableBytes", env.system().availableBytes())
        .with("strategies", strategies())
        .with(
            "selfCheck", check.json().with("passed", check.passed()).with("detail", check.detail()))
        .with(
            "missing",
            missing(gpus).stream()
                .map(item -> new Json().with("what", item.what()).with("remedy", item.remedy()))
                .toList());
  }

  private List<MissingComponent> missing(GpuSurvey gpus) {
    var missing = new ArrayList<MissingComponent>();
    if (ModuleLayer.boot().findModule("jdk.incubator.vector").isEmpty()) {
      missing.add(
          new MissingComponent(
              "Vector API",
              "attention runs in much slower plain loops."
                  + " Start Java with --add-modules jdk.incubator.vector, as ./ulysses does."));
    }
    missing.addAll(gpus.missing());
    return missing;
  }

  private String kernel() {
    return env.kernels().apply(Device.cpu(), _ -> {}).name();
  }

  /** Returns the width that the kernel uses, or 0 for plain loops. */
  private int vectorBits() {
    Matcher name = VECTOR_KERNEL.matcher(kernel());
    return name.matches() ? Integer.parseInt(name.group(1)) : 0;
  }

  private static String system() {
    return System.getProperty("os.name") + " " + System.getProperty("os.arch");
  }

  private static List<String> strategies() {
    return Arrays.stream(Strategy.values()).map(Text::name).toList();
  }
}
