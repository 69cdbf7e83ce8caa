package io.github.ulysses4j.collectives.transport.thread;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.CommunicatorContract;
import io.github.ulysses4j.collectives.Ranks;
import java.time.Duration;
import java.util.List;

class ThreadCommunicatorTest extends CommunicatorContract {
  @Override
  protected List<Communicator> connect(int ranks, Duration timeout) {
    return Ranks.of(ranks).withTimeout(timeout).connect();
  }
}
