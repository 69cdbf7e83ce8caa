package io.github.ulysses4j.gpucheck;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;

/** One run. It saves the report after each step, so that a run that is cut short leaves one. */
final class Check {
  private final Instant started = Instant.now().truncatedTo(ChronoUnit.SECONDS);
  private final Path bundle;
  private final Path output;
  private final Children children;
  private final Budget budget;
  private final String python;
  private final String revision;
  private final List<SuiteResult> results = new ArrayList<>();
  private final List<Timings.Row> timings = new ArrayList<>();
  private final List<String> notes = new ArrayList<>();
  private Survey survey = Survey.failed("The machine has not been surveyed yet.");

  Check(Path bundle, Path output, Children children, Budget budget, String python)
      throws IOException {
    this.bundle = bundle;
    this.output = output;
    this.children = children;
    this.budget = budget;
    this.python = python;
    revision = Files.readString(bundle.resolve("REVISION")).strip();
  }

  Report run(List<Suite> suites, boolean partial, int jobs, boolean timed, boolean tunes)
      throws IOException, InterruptedException {
    if (partial || !timed) {
      notes.add((tunes ? "--tune" : "--only") + " chose a part of the check.");
    }
    save(false);
    Map<String, String> environment = Survey.environment(children, python, System.getenv());
    survey = Survey.take(children, environment, budget.forSurvey());
    survey.lines().forEach(System.out::println);
    if (survey.hasNoGpu()) {
      return save(true);
    }
    if (survey.emulator()) {
      budget.lift();
      notes.add("The GPUs are emulated, so nothing is timed, and the 8 minutes do not apply.");
    }
    boolean timing = timed && !survey.emulator();
    runSuites(suites, jobs, timing, environment);
    if (timing) {
      List<String> peer = List.of(python, bundle.resolve("torch_attention.py").toString());
      var runs = new ArrayList<>(Timings.runs(Children.ulysses(), environment, peer));
      if (tunes) {
        runs.addAll(Timings.alternatives(Children.ulysses(), environment));
      }
      for (Timings.Run each : runs) {
        Timings.Row row = each.measure(children, budget.forTiming());
        System.out.println(row.summary());
        timings.add(row);
        save(false);
      }
    }
    return save(true);
  }

  private void runSuites(
      List<Suite> suites, int jobs, boolean timingsFollow, Map<String, String> environment)
      throws IOException, InterruptedException {
    var waiting = new AtomicInteger(suites.size());
    var tasks = new ArrayList<Callable<Report>>();
    for (Suite suite : suites) {
      tasks.add(
          () -> {
            int laterTurns = waiting.decrementAndGet() / jobs;
            Duration limit = budget.forSuite(laterTurns, timingsFollow);
            return add(suite.run(children, environment, limit));
          });
    }
    try (var pool = Executors.newFixedThreadPool(jobs)) {
      for (Future<Report> task : pool.invokeAll(tasks)) {
        task.get();
      }
    } catch (ExecutionException e) {
      throw new IOException("Cannot keep the results in " + output, e.getCause());
    }
  }

  private synchronized Report add(SuiteResult result) throws IOException {
    System.out.println(result.summary());
    results.add(result);
    return save(false);
  }

  private synchronized Report save(boolean complete) throws IOException {
    var report =
        new Report(
            complete,
            revision,
            started.toString(),
            budget.elapsed().toSeconds(),
            List.copyOf(notes),
            survey,
            List.copyOf(results),
            List.copyOf(timings));
    report.saveIn(output);
    return report;
  }
}
