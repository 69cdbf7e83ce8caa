package io.github.ulysses4j.collectives.transport.link;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.CommunicatorContract;
import io.github.ulysses4j.collectives.MemoryLinks;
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
