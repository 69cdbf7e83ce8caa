package io.github.ulysses4j.collectives;

import java.time.Duration;
import java.util.List;

/** A link whose sends wait for their receives. */
class UnbufferedLinkCommunicatorTest extends CommunicatorContract {
  @Override
  protected List<Communicator> connect(int ranks, Duration timeout) {
    return MemoryLinks.unbuffered().connect(ranks, timeout);
  }

  @Override
  protected boolean meetsOnHost() {
    return false;
  }
}
