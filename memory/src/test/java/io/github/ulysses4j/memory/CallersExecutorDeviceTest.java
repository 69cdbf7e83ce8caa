package io.github.ulysses4j.memory;

import static io.github.ulysses4j.memory.DType.F32;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;

class CallersExecutorDeviceTest extends DeviceContract {
  private static final ExecutorService EXECUTOR = Executors.newFixedThreadPool(2);

  @AfterAll
  static void closeExecutor() {
    EXECUTOR.close();
  }

  @Override
  protected Device openDevice() {
    return Device.openCpu(EXECUTOR, 3);
  }

  @Test
  void copiesOutToAnArrayOnTheCallersThreads() {
    var tasks = new AtomicInteger();
    try (var device = Device.openCpu(_ -> tasks.incrementAndGet(), 2);
        var arena = TensorArena.on(device)) {
      arena.allocate(F32, 1 << 22).toFloatArray();
    }
    assertThat(tasks).hasValue(1);
  }
}
