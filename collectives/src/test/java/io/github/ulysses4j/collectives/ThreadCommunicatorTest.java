package io.github.ulysses4j.collectives;

import java.time.Duration;
import java.util.List;

class ThreadCommunicatorTest extends CommunicatorContract {
  @Override
  protected List<Communicator> connect(int ranks, Duration timeout) {
    return Ranks.of(ranks).withTimeout(timeout).connect();
  }
}
