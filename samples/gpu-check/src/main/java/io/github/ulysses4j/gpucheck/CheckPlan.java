package io.github.ulysses4j.gpucheck;

import io.github.ulysses4j.gpucheck.step.CheckStep;
import io.github.ulysses4j.gpucheck.timing.KernelVariant;
import io.github.ulysses4j.gpucheck.timing.TimingHarness;
import io.github.ulysses4j.gpucheck.timing.TimingPoint;
import java.util.List;

/**
 * What the options have chosen to run.
 *
 * @param allSteps the names of the bundle's steps, chosen or not
 * @param timings the points at which the library is timed for the published results
 * @param tuning the points at which the variants are timed
 * @param variants the shipped kernels, followed by the variants to compare with them
 */
record CheckPlan(
    List<CheckStep> steps,
    List<String> allSteps,
    Kernels kernels,
    int jobs,
    List<TimingPoint> timings,
    List<TimingPoint> tuning,
    List<KernelVariant> variants,
    List<TimingHarness.Profile> profiles) {

  /** The families of attention kernels that the steps run on, where the GPU has two. */
  enum Kernels {
    /** Each suite runs on the Hopper kernels, and again on the Ampere kernels. */
    BOTH,
    /** Each step runs on the Hopper kernels, and again on the Ampere kernels only if it failed. */
    AUTO,
    AMPERE
  }
}
