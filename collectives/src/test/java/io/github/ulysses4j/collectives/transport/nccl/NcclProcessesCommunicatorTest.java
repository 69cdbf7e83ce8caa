package io.github.ulysses4j.collectives.transport.nccl;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.collectives.Communicator;
import io.github.ulysses4j.collectives.CommunicatorContract;
import io.github.ulysses4j.collectives.FailureCases;
import io.github.ulysses4j.collectives.GpuFixture;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.TestInfo;
import org.junit.jupiter.api.extension.RegisterExtension;

/** The form for processes, driven from threads. */
@NeedsGpu(nccl = true)
class NcclProcessesCommunicatorTest extends CommunicatorContract {
  @RegisterExtension final GpuFixture gpus = new GpuFixture();

  @Override
  protected List<Communicator> connect(int ranks, Duration timeout) {
    return GpuFixture.asProcesses(gpus.openEach(ranks), timeout);
  }

  @Override
  protected boolean meetsOnHost() {
    return false;
  }

  @AfterEach
  void allowMismatchesWhereTheyAreThePoint(TestInfo test) {
    if (FailureCases.class.isAssignableFrom(test.getTestClass().orElseThrow())) {
      GpuFixture.forgetNcclReports();
    }
  }
}
