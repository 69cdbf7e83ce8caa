package io.github.ulysses4j.gpucheck.timing;

import io.github.ulysses4j.gpucheck.workload.Problem;

/**
 * What a contestant's process is asked: to set a problem up, time it, and free its memory again.
 *
 * @param checks whether to check the result, which the first round does
 * @param warmSeconds for how long to repeat a short call before timing it
 * @param profiles whether to make just one call, between the profiler's start and stop
 * @param model the config.json of a training step, or nothing
 */
record Request(
    Point.Kind kind,
    Problem problem,
    boolean checks,
    double warmSeconds,
    boolean profiles,
    String model) {}
