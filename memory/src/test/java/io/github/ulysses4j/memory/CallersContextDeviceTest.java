package io.github.ulysses4j.memory;

import static org.assertj.core.api.Assertions.assertThat;

import io.github.ulysses4j.bindings.cuda.Cuda;
import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.CudaStream;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;

/**
 * Runs the contract on a caller's stream in a non-primary context, both borrowed by their handles.
 */
@NeedsGpu(cublas = true)
class CallersContextDeviceTest extends DeviceContract {
  private static CudaContext context;
  private static CudaStream stream;

  @BeforeAll
  static void createContext() {
    context = CudaContext.create(Cuda.devices().getLast());
    stream = context.createStream();
  }

  @AfterEach
  void leavesTheThreadWithoutAContext() {
    assertThat(CudaContext.current()).isEmpty();
  }

  @AfterAll
  static void destroyContext() {
    stream.synchronize();
    context.close();
  }

  @Override
  protected Device openDevice() {
    return CudaDevice.open(CudaContext.borrow(context.handle()).borrowStream(stream.handle()));
  }
}
