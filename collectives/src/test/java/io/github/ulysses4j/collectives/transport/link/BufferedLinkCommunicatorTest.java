package io.github.ulysses4j.collectives.transport.link;

import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.CommunicatorContract;
import io.github.ulysses4j.collectives.MemoryLinks;
import java.time.Duration;
import java.util.List;

/** A link that copies what it sends, in messages that cut elements in two. */
class BufferedLinkCommunicatorTest extends CommunicatorContract {
  @Override
  protected List<Communicator> connect(int ranks, Duration timeout) {
    return MemoryLinks.buffered().withMaxMessageBytes(101).connect(ranks, timeout);
  }

  @Override
  protected boolean meetsOnHost() {
    return false;
  }
}
