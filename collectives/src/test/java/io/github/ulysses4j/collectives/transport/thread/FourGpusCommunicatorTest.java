package io.github.ulysses4j.collectives.transport.thread;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.CommunicatorContract;
import io.github.ulysses4j.collectives.GpuFixture;
import io.github.ulysses4j.collectives.Ranks;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.extension.RegisterExtension;

/** Threads that take four GPUs in turn. */
@NeedsGpu(devices = 4)
class FourGpusCommunicatorTest extends CommunicatorContract {
  @RegisterExtension final GpuFixture gpus = new GpuFixture();

  @Override
  protected List<Communicator> connect(int ranks, Duration timeout) {
    return Ranks.of(ranks).withTimeout(timeout).withDevices(rank -> gpus.open(rank % 4)).connect();
  }
}
