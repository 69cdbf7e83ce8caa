package io.github.ulysses4j.gpucheck.timing;

import io.github.ulysses4j.gpucheck.workload.ProblemSpec;

/**
 * Asks a timing process to set up a problem, time it, and free its memory. gpu_peer.py reads the
 * same fields.
 *
 * @param checks whether to check the result, which the first round does
 * @param warmSeconds for how long to repeat a short call before timing it
 * @param profiles whether to make just one call, between the profiler's start and stop
 * @param model the path of config.json for a training step; otherwise empty
 */
record TimingRequest(
    TimingPoint.Kind kind,
    ProblemSpec problem,
    boolean checks,
    double warmSeconds,
    boolean profiles,
    String model) {}
