package io.github.ulysses4j.collectives;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.memory.CudaDevice;
import java.time.Duration;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/** Opens a test's devices and closes them after it. On the emulator, nothing may be left over. */
public final class GpuFixture implements BeforeEachCallback, AfterEachCallback {
  private static final Duration START_TIMEOUT = Duration.ofSeconds(60);

  private final Deque<AutoCloseable> opened = new ConcurrentLinkedDeque<>();
  private Map<String, Long> liveBefore = Map.of();

  public CudaDevice open(int ordinal) {
    assumeTrue(ordinal < CudaDevice.count(), "It needs " + (ordinal + 1) + " GPUs.");
    return own(CudaDevice.open(ordinal));
  }

  /** Opens a device on each of the first GPUs. */
  public List<CudaDevice> openEach(int count) {
    return IntStream.range(0, count).mapToObj(this::open).toList();
  }

  public CudaContext newContext(int ordinal) {
    return own(CudaContext.create(Cuda.device(ordinal)));
  }

  /** Connects ranks that share nothing but NCCL, though they are threads. */
  public static List<Communicator> asProcesses(List<CudaDevice> devices, Duration timeout) {
    byte[] id = Processes.newNcclId();
    var options = new Processes(timeout, START_TIMEOUT);
    return Fixtures.onEachRank(
        devices.size(), rank -> options.connect(devices.get(rank), rank, devices.size(), id));
  }

  /** The emulator reports calls that do not match, which some tests make on purpose. */
  public static void forgetNcclReports() {
    if (Emulator.isActive()) {
      assertThat(Emulator.takeReports()).allMatch(report -> report.startsWith("NCCL: "));
    }
  }

  public <T extends AutoCloseable> T own(T resource) {
    opened.push(resource);
    return resource;
  }

  @Override
  public void beforeEach(ExtensionContext context) {
    liveBefore = live();
  }

  @Override
  public void afterEach(ExtensionContext context) throws Exception {
    while (!opened.isEmpty()) {
      opened.pop().close();
    }
    assertThat(live()).isEqualTo(liveBefore);
  }

  private static Map<String, Long> live() {
    return Stream.of("liveAllocations", "liveStreams", "liveEvents", "liveContexts", "liveHandles")
        .filter(_ -> Emulator.isActive())
        .collect(Collectors.toMap(name -> name, Emulator::counter));
  }
}
