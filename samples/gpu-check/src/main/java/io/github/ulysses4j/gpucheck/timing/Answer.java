package io.github.ulysses4j.gpucheck.timing;

import java.util.List;

/**
 * What a contestant answers to a {@link Request}.
 *
 * @param kernel the name of what ran
 * @param seconds samples of one call's time, between CUDA events
 * @param hostSeconds how long the host took to queue one call
 * @param probe one row of the result, by which contestants are known to compute the same thing
 * @param refusal why a peer cannot run the problem, or nothing
 */
record Answer(
    String kernel, List<Double> seconds, double hostSeconds, List<Double> probe, String refusal) {}
