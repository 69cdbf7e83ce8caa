package io.github.ulysses4j.cli.doctor;

import io.github.ulysses4j.attention.AttentionOptions;
import io.github.ulysses4j.attention.AttentionShape;
import io.github.ulysses4j.attention.Scheme;
import io.github.ulysses4j.attention.Strategy;
import io.github.ulysses4j.cli.attend.AttendReport;
import io.github.ulysses4j.cli.attend.AttendRun;
import io.github.ulysses4j.cli.attend.AttentionJob;
import io.github.ulysses4j.cli.attend.FileLayout;
import io.github.ulysses4j.cli.attend.RandomInputs;
import io.github.ulysses4j.cli.console.CommandEnvironment;
import io.github.ulysses4j.cli.console.Failures;
import io.github.ulysses4j.cli.console.JsonOutput;
import io.github.ulysses4j.cli.console.Progress;
import io.github.ulysses4j.cli.console.SystemInfo;
import io.github.ulysses4j.cli.console.Text;
import io.github.ulysses4j.cli.console.Version;
import io.github.ulysses4j.cli.ranks.CommonOptions;
import io.github.ulysses4j.cli.ranks.Deployment;
import io.github.ulysses4j.cli.ranks.RankRunner;
import io.github.ulysses4j.memory.Device;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

/**
 * {@code ulysses doctor}: describes this machine, and runs a small self-check on it. It opens no
 * network connection of its own.
 */
@Command(
    name = "doctor",
    header = "Show what this machine offers, what is missing, and how to get it.",
    description = {
      "",
      "It also runs a small attention with these options, and checks it against float64.",
      ""
    })
public final class DoctorCommand implements Callable<Integer> {
  private static final Pattern VECTOR_KERNEL = Pattern.compile("cpu-vector-(\\d+)");

  /** A prime, so the last tile is partial and the ranks' shards are uneven. */
  private static final int SELF_CHECK_TOKENS = 131;

  private final CommandEnvironment env;

  @Mixin private CommonOptions common;

  private record SelfCheck(boolean passed, String detail, Deployment deployment) {}

  public DoctorCommand(CommandEnvironment env) {
    this.env = env;
  }

  @Override
  public Integer call() throws IOException {
    SelfCheck check;
    try (var runner = RankRunner.open(env, common)) {
      check = selfCheck(runner);
      // Print before the runner closes: a launcher may kill this process once another has failed.
      if (env.processRank() == 0) {
        print(check, new GpuSurvey());
      }
    }
    return check.passed() ? Failures.DONE : Failures.FAILED;
  }

  private void print(SelfCheck check, GpuSurvey gpus) {
    if (common.json) {
      env.out().println(JsonOutput.format(json(check, gpus)));
    } else {
      lines(check, gpus).forEach(env.out()::println);
    }
  }

  private SelfCheck selfCheck(RankRunner runner) throws IOException {
    Deployment deployment = runner.deployment();

    var shape = AttentionShape.of(deployment.defaultDType(), 1, 4, 32).withKvHeads(2);
    AttentionJob job =
        RandomInputs.job(
            shape,
            SELF_CHECK_TOKENS,
            AttentionOptions.causal(),
            common.seed(),
            FileLayout.Order.BSHD);

    try (var progress = Progress.start(env)) {
      RankRunner.Body<AttendReport> attend =
          context -> {
            Scheme scheme = common.scheme(context.world().size());
            return new AttendRun(context, common, scheme, deployment, progress, job)
                .run(1, null, null);
          };
      String summary = runner.call(attend).map(it -> it.checkResult().summary()).orElse("");
      return new SelfCheck(true, summary, deployment);
    } catch (RuntimeException e) {
      if (Failures.statusOf(e) == Failures.BAD_INPUT || env.processRank() > 0) {
        throw e;
      }
      if (env.debug()) {
        e.printStackTrace(env.err());
      }
      return new SelfCheck(false, Failures.describe(e), deployment);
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
    lines.add(Text.row("Checked on", check.deployment().describe()));
    for (MissingComponent missing : missing(gpus)) {
      lines.add(Text.row("Missing", missing.what() + ": " + missing.remedy()));
    }
    return lines;
  }

  private Map<String, @Nullable Object> json(SelfCheck check, GpuSurvey gpus) {
    var selfCheck = check.deployment().json();
    selfCheck.put("passed", check.passed());
    selfCheck.put("detail", check.detail());
    var json = gpus.json();
    json.put("version", Version.number());
    json.put("jdk", Runtime.version().toString());
    json.put("jdkVendor", System.getProperty("java.vendor"));
    json.put("system", system());
    json.put("processor", env.system().processorName());
    json.put("threads", Device.cpu().workers().threads());
    json.put("vectorBits", vectorBits());
    json.put("kernel", kernel());
    json.put("availableBytes", env.system().availableBytes());
    json.put("strategies", strategies());
    json.put("selfCheck", selfCheck);
    json.put("missing", missing(gpus).stream().map(MissingComponent::json).toList());
    return json;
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

  /** Returns the vector width that the CPU kernel uses, or 0 for scalar loops. */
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
