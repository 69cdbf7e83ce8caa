package io.github.ulysses4j.gpucheck;

import io.github.ulysses4j.gpucheck.suite.Step;
import io.github.ulysses4j.gpucheck.timing.Harness;
import io.github.ulysses4j.gpucheck.timing.Point;
import io.github.ulysses4j.gpucheck.timing.Variant;
import java.util.List;

/**
 * What the options have chosen to run.
 *
 * @param allSteps the names of the bundle's steps, chosen or not
 * @param timings the points at which the library is timed for the record
 * @param tuning the points at which the variants are timed
 * @param variants the shipped kernels, and then the others
 */
record Plan(
    List<Step> steps,
    List<String> allSteps,
    Kernels kernels,
    int jobs,
    List<Point> timings,
    List<Point> tuning,
    List<Variant> variants,
    List<Harness.Profile> profiles) {

  /** The families of attention kernels that the steps run on, where the GPU has two. */
  enum Kernels {
    /** Each suite on Hopper's, and again on Ampere's. */
    BOTH,
    /** Hopper's, and Ampere's only for a step that has failed. */
    AUTO,
    AMPERE
  }
}
