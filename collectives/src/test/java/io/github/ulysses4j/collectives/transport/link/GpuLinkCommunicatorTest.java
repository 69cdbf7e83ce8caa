package io.github.ulysses4j.collectives.transport.link;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.CommunicatorContract;
import io.github.ulysses4j.collectives.GpuFixture;
import io.github.ulysses4j.collectives.MemoryLinks;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.extension.RegisterExtension;

/** Ranks on one GPU, whose tensors pass through host memory and a link. */
@NeedsGpu
class GpuLinkCommunicatorTest extends CommunicatorContract {
  @RegisterExtension final GpuFixture gpus = new GpuFixture();

  @Override
  protected List<Communicator> connect(int ranks, Duration timeout) {
    var devices = IntStream.range(0, ranks).mapToObj(_ -> gpus.open(0)).toList();
    return MemoryLinks.unbuffered().connect(devices, timeout);
  }

  @Override
  protected boolean meetsOnHost() {
    return false;
  }
}
