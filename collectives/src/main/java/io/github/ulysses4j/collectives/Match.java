package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.Tensor;

/** A send and the receive that it lands in, between threads. */
record Match(Posting sender, Tensor source, Posting receiver, Tensor target) {}
