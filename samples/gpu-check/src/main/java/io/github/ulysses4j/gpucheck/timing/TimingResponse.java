package io.github.ulysses4j.gpucheck.timing;

import java.util.List;

/**
 * A timing process's response to a {@link TimingRequest}. gpu_peer.py writes the same fields.
 *
 * @param kernel the name of the kernel or back end that ran
 * @param seconds samples of one call's time, between CUDA events
 * @param hostSeconds how long the host took to queue one call
 * @param probe a few rows of the result, to check that all implementations compute the same thing
 * @param refusal why a peer cannot run the problem; empty if it ran
 */
record TimingResponse(
    String kernel, List<Double> seconds, double hostSeconds, List<Double> probe, String refusal) {}
