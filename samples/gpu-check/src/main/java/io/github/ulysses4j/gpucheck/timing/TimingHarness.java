package io.github.ulysses4j.gpucheck.timing;

import io.github.ulysses4j.gpucheck.process.ChildJson;
import io.github.ulysses4j.gpucheck.process.GpuMachine;
import io.github.ulysses4j.gpucheck.process.ProcessResult;
import io.github.ulysses4j.gpucheck.step.StepResult;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.UnaryOperator;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * Sets up timings and profiles of our kernel variants and of PyTorch's back ends.
 *
 * @param peer the command that starts gpu_peer.py
 * @param budget turns a default time limit into the limit that applies, given the options and the
 *     time left
 */
public record TimingHarness(GpuMachine machine, List<String> peer, UnaryOperator<Duration> budget) {
  static final String FLEX = "flex";
  private static final String ATTENTION = "(forward|backward|decode) ";
  private static final List<String> BACK_ENDS = List.of("cudnn", "flash", "efficient", FLEX);
  private static final String TRAINER = "transformers";
  private static final Duration PROFILE_LIMIT = Duration.ofMinutes(2);
  private static final int LEAST_COMPILED_AHEAD = 6;
  private static final Duration COMPILE_LIMIT_PER_POINT = Duration.ofSeconds(2);

  /** One call to profile. Its name is the implementation's name followed by the point's. */
  public record Profile(String implementation, TimingPoint point) {
    public String name() {
      return implementation + " " + point.name();
    }
  }

  /** Tells whether a name is that of the shipped kernels or of a peer. */
  public static boolean isReserved(String name) {
    return List.of(KernelVariant.shipped().name(), TRAINER).contains(name)
        || BACK_ENDS.contains(name);
  }

  /** Returns the calls whose names contain a match of a pattern. */
  public static List<Profile> profiles(Pattern chosen, List<KernelVariant> variants) {
    var profiles = new ArrayList<Profile>();
    for (TimingPoint point : TimingGrid.all()) {
      if (Pattern.compile(ATTENTION).matcher(point.name()).find()) {
        Stream<KernelVariant> supporting =
            variants.stream().filter(v -> v.points().matcher(point.name()).find());
        Stream.concat(supporting.map(KernelVariant::name), BACK_ENDS.stream())
            .forEach(name -> profiles.add(new Profile(name, point)));
      }
    }
    return profiles.stream().filter(each -> chosen.matcher(each.name()).find()).toList();
  }

  /** Prepares to time those variants and peers that support at least one of the points. */
  public InterleavedTimer timer(
      List<KernelVariant> variants, Optional<KernelVariant> fallback, List<TimingPoint> points)
      throws IOException, InterruptedException {
    List<TimedImplementation> needed =
        implementations(variants).filter(each -> points.stream().anyMatch(each::supports)).toList();
    compileFlexKernels(points);
    TimedImplementation onFailure =
        fallback.map(each -> TimedImplementation.ours(each, machine)).orElse(null);
    return new InterleavedTimer(needed, onFailure, budget, machine.emulator());
  }

  /**
   * FlexAttention takes seconds to compile each point. So several processes fill PyTorch's cache
   * before anything is timed. Whatever they leave out is compiled when its turn comes.
   */
  private void compileFlexKernels(List<TimingPoint> points)
      throws IOException, InterruptedException {
    TimedImplementation flex = peer(FLEX, ATTENTION);
    var requests = new ArrayList<String>();
    for (TimingPoint point : points.stream().filter(flex::supports).toList()) {
      requests.add(ChildJson.MAPPER.asString(singleCall(point, false)));
    }
    if (requests.size() >= LEAST_COMPILED_AHEAD) {
      Path file = Files.write(machine.children().file("flex-requests.jsonl"), requests);
      var command = new ArrayList<>(flex.command);
      command.addAll(List.of("--compile", file.toString()));
      Duration limit =
          budget.apply(COMPILE_LIMIT_PER_POINT.multipliedBy(requests.size()).plusSeconds(60));
      var _ = machine.children().run("timing.flex.compile", command, flex.environment(), limit);
    }
  }

  private TimingRequest singleCall(TimingPoint point, boolean profiles) {
    return new TimingRequest(
        point.kind(), point.problem(machine.emulator()), true, 0, profiles, "");
  }

  /** Logs the GPU's clocks, power and temperature twice a second, until the check ends. */
  public void logClocks() {
    String fields = "timestamp,clocks.sm,clocks.mem,power.draw,temperature.gpu,memory.used";
    var log = Redirect.to(machine.children().file("clocks.csv").toFile());
    List<String> command =
        List.of("nvidia-smi", "--query-gpu=" + fields, "--format=csv", "-lms", "500");
    try {
      machine.children().start("clocks", command, machine.environment(), log);
    } catch (IOException _) {
      // The timings do not need nvidia-smi.
    }
  }

  /**
   * Records every kernel of one call with Nsight Compute. The profile and its text go to the logs.
   */
  public StepResult profile(Profile profile, List<KernelVariant> variants)
      throws IOException, InterruptedException {
    String name = "profile." + profile.name();
    Optional<Path> ncu = GpuMachine.findTool("ncu");
    if (ncu.isEmpty()) {
      return StepResult.skipped(name, "There is no ncu on PATH or in CUDA_HOME.");
    }
    TimedImplementation implementation =
        implementations(variants)
            .filter(each -> each.name.equals(profile.implementation()))
            .findFirst()
            .orElseThrow();
    TimingRequest request = singleCall(profile.point(), true);
    Path report = machine.children().file(name + ".ncu-rep");
    var command = new ArrayList<>(List.of(ncu.get().toString(), "--export", report.toString()));
    // The clocks stay as they are, since the GPU may be shared.
    command.addAll(
        List.of(
            "--clock-control none --profile-from-start off --set full --page details".split(" ")));
    command.addAll(implementation.command);
    command.add(ChildJson.MAPPER.asString(request));
    Duration limit = budget.apply(PROFILE_LIMIT);
    ProcessResult exit = machine.children().run(name, command, implementation.environment(), limit);
    String problem = Files.exists(report) ? "" : "ncu recorded no kernel. Its log says why.";
    return StepResult.ofCommand(name, exit, problem, null);
  }

  private Stream<TimedImplementation> implementations(List<KernelVariant> variants) {
    return Stream.of(
            variants.stream().map(each -> TimedImplementation.ours(each, machine)),
            BACK_ENDS.stream().map(name -> peer(name, ATTENTION)),
            Stream.of(peer(TRAINER, "^train")))
        .flatMap(each -> each);
  }

  private TimedImplementation peer(String name, String points) {
    var command = new ArrayList<>(peer);
    command.addAll(List.of("--device", machine.emulator() ? "cpu" : "cuda", name));
    return TimedImplementation.peer(name, command, points, machine);
  }
}
