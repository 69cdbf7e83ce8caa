package io.github.ulysses4j.collectives.transport.thread;

import io.github.ulysses4j.memory.Tensor;

/** A send and the receive that it lands in, between threads. */
record MatchedViews(PostedRound sender, Tensor source, PostedRound receiver, Tensor target) {}
