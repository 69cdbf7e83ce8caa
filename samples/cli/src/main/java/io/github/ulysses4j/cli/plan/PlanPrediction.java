package io.github.ulysses4j.cli.plan;

import io.github.ulysses4j.cli.ranks.SchemeOptions;
import io.github.ulysses4j.transformer.plan.ModelCatalog;
import io.github.ulysses4j.transformer.plan.Planner;
import io.github.ulysses4j.transformer.plan.StepCost;
import io.github.ulysses4j.transformer.plan.TrainingJob;
import java.util.List;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.concurrent.CompletableFuture;

/**
 * Everything that {@code ulysses plan} predicts.
 *
 * @param candidates the strategies and meshes, best first
 * @param remedy if no candidate fits, the best one that does with recomputation or offload
 * @param longest the candidate that fits the longest sequence
 * @param crossover the rank count from which all communication takes longer than compute
 * @param exchangeCrossover the same for attention's communication alone
 */
record PlanPrediction(
    String model,
    Planner planner,
    List<StepCost> candidates,
    Optional<StepCost> remedy,
    Optional<StepCost> longest,
    OptionalInt crossover,
    OptionalInt exchangeCrossover) {

  static PlanPrediction of(String model, Planner planner) {
    var crossovers =
        CompletableFuture.supplyAsync(
            () ->
                List.of(
                    planner.crossover(StepCost::communicationSeconds),
                    planner.crossover(StepCost::exchangeSeconds)));
    List<StepCost> candidates = planner.candidates();
    return new PlanPrediction(
        model,
        planner,
        candidates,
        candidates.getFirst().fits() ? Optional.empty() : planner.remedy(candidates),
        planner.longest(),
        crossovers.join().getFirst(),
        crossovers.join().getLast());
  }

  StepCost best() {
    return candidates.getFirst();
  }

  TrainingJob job() {
    return planner.job();
  }

  /** Returns the bytes of K and V at inference, for all of the step's rows. */
  double cacheBytes() {
    TrainingJob job = job();
    int element = job.passOptions().dtype().byteSize();
    return (double) job.mesh().rows() * ModelCatalog.cacheBytes(job.config(), job.seq(), element);
  }

  /** Returns the options with which {@code train} runs a candidate. */
  static String options(StepCost candidate) {
    TrainingJob job = candidate.job();
    TrainingJob.Mesh mesh = job.mesh();
    OptionalInt tile = job.passOptions().tile();
    return SchemeOptions.of(candidate.scheme())
        + (mesh.dataParallel() > 1 ? " --data-parallel " + mesh.dataParallel() : "")
        + (mesh.batch() > 1 ? " --batch " + mesh.batch() : "")
        + (mesh.accumulate() > 1 ? " --accumulate " + mesh.accumulate() : "")
        + (job.zero() != 3 ? " --zero " + job.zero() : "")
        + (job.offload() ? " --offload" : job.passOptions().recompute() ? " --recompute" : "")
        + (tile.isPresent() ? " --tile " + tile.getAsInt() : "")
        + (" --dtype " + job.passOptions().dtype());
  }
}
