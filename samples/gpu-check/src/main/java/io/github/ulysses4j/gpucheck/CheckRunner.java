package io.github.ulysses4j.gpucheck;

import io.github.ulysses4j.gpucheck.CheckPlan.Kernels;
import io.github.ulysses4j.gpucheck.process.ChildProcesses;
import io.github.ulysses4j.gpucheck.process.GpuMachine;
import io.github.ulysses4j.gpucheck.step.CheckStep;
import io.github.ulysses4j.gpucheck.step.JUnitSuite;
import io.github.ulysses4j.gpucheck.step.StepResult;
import io.github.ulysses4j.gpucheck.timing.InterleavedTimer;
import io.github.ulysses4j.gpucheck.timing.KernelVariant;
import io.github.ulysses4j.gpucheck.timing.PointTimings;
import io.github.ulysses4j.gpucheck.timing.TimingHarness;
import io.github.ulysses4j.gpucheck.timing.TimingPoint;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/**
 * Runs the check: the machine survey, the steps that share the GPU, those that need all of it, and
 * the timings.
 */
final class CheckRunner {
  private final CheckPlan plan;
  private final ChildProcesses children;
  private final TimeBudget budget;
  private final ResultRecorder results;

  // The steps that have not started yet, including the reruns on Ampere that are certain.
  private int sharedToCome;
  private int aloneToCome;

  CheckRunner(CheckPlan plan, ChildProcesses children, TimeBudget budget, ResultRecorder results) {
    this.plan = plan;
    this.children = children;
    this.budget = budget;
    this.results = results;
  }

  void run(String python, Path bundle) throws IOException, InterruptedException {
    Map<String, String> environment = MachineSurvey.environment(children, python, System.getenv());
    MachineSurvey survey = MachineSurvey.take(children, environment, budget.forSurvey());
    results.surveyed(survey);
    if (survey.hasNoGpu()) {
      return;
    }
    if (survey.emulator()) {
      budget.relaxForEmulator();
      results.note("The GPUs are emulated. The problems are tiny, and their times mean nothing.");
    }
    GpuMachine machine = survey.machine(children, environment);
    runSteps(machine);
    List<String> peer = List.of(python, bundle.resolve("gpu_peer.py").toString());
    time(new TimingHarness(machine, peer, budget::limit), KernelVariant.ampere(bundle));
  }

  private void runSteps(GpuMachine machine) throws IOException, InterruptedException {
    boolean twoFamilies = machine.hopper();
    boolean onlyAmpere = twoFamilies && plan.kernels() == Kernels.AMPERE;
    var steps = new ArrayList<CheckStep>();
    for (CheckStep step : plan.steps()) {
      if (onlyAmpere && step.kernels() != CheckStep.Families.NONE) {
        step.onAmpere().ifPresent(steps::add);
      } else {
        steps.add(step);
      }
    }
    for (CheckStep step : steps) {
      countToCome(step, twoFamilies && alwaysRunsAgain(step) ? 2 : 1);
    }
    for (boolean alone : List.of(false, true)) {
      List<CheckStep> first = steps.stream().filter(step -> step.runsAlone() == alone).toList();
      List<StepResult> outcomes = runAll(first, machine);
      var again = new ArrayList<CheckStep>();
      for (int i = 0; twoFamilies && i < first.size(); i++) {
        CheckStep step = first.get(i);
        Optional<CheckStep> onAmpere = step.onAmpere();
        // A trap in a Hopper kernel can end its whole process, and hide what else is wrong.
        if (onAmpere.isPresent()
            && (alwaysRunsAgain(step) || outcomes.get(i).status().isFailure())) {
          again.add(onAmpere.get());
          countToCome(step, alwaysRunsAgain(step) ? 0 : 1);
        }
      }
      runAll(again, machine);
    }
  }

  private boolean alwaysRunsAgain(CheckStep step) {
    return plan.kernels() == Kernels.BOTH
        && step.action() instanceof JUnitSuite
        && step.onAmpere().isPresent();
  }

  /**
   * Adds {@code change} to the count of steps to come that run as {@code like} does, alone or not.
   * Returns how many steps' time the remaining steps will take, given that some run in parallel.
   */
  private synchronized int countToCome(CheckStep like, int change) {
    sharedToCome += like.runsAlone() ? 0 : change;
    aloneToCome += like.runsAlone() ? change : 0;
    return sharedToCome / plan.jobs() + aloneToCome;
  }

  private List<StepResult> runAll(List<CheckStep> steps, GpuMachine machine)
      throws IOException, InterruptedException {
    var tasks = new ArrayList<Callable<StepResult>>();
    for (CheckStep step : steps) {
      tasks.add(
          () ->
              results.add(step.action().run(step, machine, budget.forStep(countToCome(step, -1)))));
    }
    int jobs = steps.stream().anyMatch(CheckStep::runsAlone) ? 1 : plan.jobs();
    var outcomes = new ArrayList<StepResult>();
    try (var pool = Executors.newFixedThreadPool(jobs)) {
      for (Future<StepResult> task : pool.invokeAll(tasks)) {
        outcomes.add(task.get());
      }
    } catch (ExecutionException e) {
      throw new IOException("Cannot save the results: " + e.getCause(), e.getCause());
    }
    return outcomes;
  }

  private void time(TimingHarness harness, KernelVariant onAmpere)
      throws IOException, InterruptedException {
    if (!plan.timings().isEmpty() || !plan.tuning().isEmpty()) {
      harness.logClocks();
    }
    boolean twoFamilies = harness.machine().hopper();
    boolean ampere = twoFamilies && plan.kernels() == Kernels.AMPERE;
    List<KernelVariant> timed = List.of(ampere ? onAmpere : KernelVariant.shipped());
    Optional<KernelVariant> fallback = Optional.of(onAmpere).filter(_ -> twoFamilies && !ampere);
    timeAll(harness.timer(timed, fallback, plan.timings()), plan.timings(), results::addTiming);
    timeAll(
        harness.timer(plan.variants(), Optional.empty(), plan.tuning()),
        plan.tuning(),
        results::addTuning);
    for (TimingHarness.Profile profile : plan.profiles()) {
      results.add(harness.profile(profile, plan.variants()));
    }
  }

  private interface ResultSink {
    void add(PointTimings result) throws IOException;
  }

  private void timeAll(InterleavedTimer timer, List<TimingPoint> points, ResultSink sink)
      throws IOException, InterruptedException {
    for (TimingPoint point : points) {
      sink.add(timer.run(point));
      timer.peerVersions().forEach(results::note);
    }
    timer.finish();
  }
}
