package io.github.ulysses4j.collectives.internal;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.Handle;
import io.github.ulysses4j.collectives.Transfers;
import io.github.ulysses4j.memory.Tensor;
import java.util.List;

/** Passes each call on to {@link InternalCalls}. */
public enum Agreements {
  RANKS;

  public long agree(Communicator group, String call, List<Tensor> replicated, String problem) {
    return InternalCalls.agree(group, call, replicated, problem);
  }

  public void agreeOnDisjoint(
      Communicator group, String call, long[] bits, long firstBit, String problem) {
    InternalCalls.agreeOnDisjoint(group, call, bits, firstBit, problem);
  }

  public Handle allToAll(Communicator group, String purpose, Transfers transfers) {
    return InternalCalls.allToAll(group, purpose, transfers);
  }

  public Handle exchangeAgreed(Communicator group, Transfers transfers) {
    return InternalCalls.exchangeAgreed(group, transfers);
  }
}
