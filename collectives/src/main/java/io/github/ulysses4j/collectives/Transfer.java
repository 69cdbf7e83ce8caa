package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.Tensor;

/** One view to send to a peer or to receive from it. The peer is a rank of the call's group. */
record Transfer(int peer, Tensor view, boolean auxiliary) {}
