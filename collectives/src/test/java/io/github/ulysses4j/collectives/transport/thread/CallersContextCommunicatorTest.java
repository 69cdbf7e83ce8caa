package io.github.ulysses4j.collectives.transport.thread;

import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.CommunicatorContract;
import io.github.ulysses4j.collectives.GpuFixture;
import io.github.ulysses4j.collectives.Ranks;
import io.github.ulysses4j.memory.CudaDevice;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.extension.RegisterExtension;

/** Threads on a caller's streams, in a context of the caller's on each of up to four GPUs. */
@NeedsGpu
class CallersContextCommunicatorTest extends CommunicatorContract {
  @RegisterExtension final GpuFixture gpus = new GpuFixture();

  @Override
  protected List<Communicator> connect(int ranks, Duration timeout) {
    List<CudaContext> contexts =
        IntStream.range(0, Math.min(Math.min(ranks, 4), CudaDevice.count()))
            .mapToObj(gpus::newContext)
            .toList();
    return Ranks.of(ranks)
        .withTimeout(timeout)
        .withDevices(
            rank ->
                gpus.own(
                    CudaDevice.open(gpus.own(contexts.get(rank % contexts.size()).createStream()))))
        .connect();
  }
}
