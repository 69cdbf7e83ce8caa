package io.github.ulysses4j.bindings.cuda;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.github.ulysses4j.bindings.fixture.OnOneGpu;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class KernelTest extends OnOneGpu {
  private static final Dim3 ONE = Dim3.of(1);

  private CudaModule module;
  private CudaFunction add;

  @BeforeEach
  void load() {
    module = context.loadModule(TestKernels.IMAGE);
    add = module.function("add");
  }

  @Test
  void runsEveryThreadOfEveryBlock() {
    DeviceBuffer in = bufferOf(IntStream.range(0, 3 * 33).toArray());
    DeviceBuffer out = context.allocate(in.byteSize());

    add.launch(stream, Dim3.of(3), Dim3.of(33), 0, out, in.address(), 10);

    assertThat(read(out.address(), 99)).isEqualTo(IntStream.range(10, 109).toArray());
  }

  @Test
  void passesEachTypeAndCopiesAStructAtTheCall() {
    DeviceBuffer out = context.allocate(32);
    int[] struct = {11, 0, 0, 0, 15};

    module
        .function("echo")
        .launch(
            stream,
            ONE,
            ONE,
            0,
            out,
            (byte) -2,
            (short) -3,
            -1.5f,
            MemorySegment.ofArray(struct),
            -2.0,
            true);
    struct[0] = 0;

    assertThat(read(out.address(), 8))
        .containsExactly(0xFE, 0xFFFD, Float.floatToIntBits(-1.5f), 11, 15, 1, 0, 0xC0000000);
  }

  @Test
  void launchSeesMemoryAndCodeThatAreClosedStraightAfterIt() {
    DeviceBuffer out = context.allocate(4);
    try (var in = bufferOf(41)) {
      add.launch(stream, ONE, ONE, 0, out, in, 1);
    }
    bufferOf(-1);
    add.launch(stream, ONE, ONE, 0, out, out, 1);
    module.close();

    assertThat(read(out.address(), 1)).containsExactly(43);
    assertThatIllegalStateException()
        .isThrownBy(() -> add.launch(stream, ONE, ONE, 0, out, out, 1))
        .withMessageContaining("CudaModule is closed");
  }

  @Test
  void checksArgumentsAgainstTheKernel() {
    assumeTrue(Cuda.driverVersion() >= 12_040, "older drivers do not tell a kernel's parameters");
    DeviceBuffer buffer = bufferOf(0);
    Map<String, Object[]> refusals =
        Map.of(
            "add has 3 parameters, of [8, 8, 4] bytes, but got 2", new Object[] {buffer, buffer},
            "Argument 2 of add is a value of type Long of 8 bytes, but the parameter has 4",
                new Object[] {buffer, buffer, 1L},
            "Argument 1 of add is a MemorySegment of 0 bytes",
                new Object[] {buffer, MemorySegment.ofAddress(buffer.address()), 1},
            "Argument 0 of add is null", new Object[] {null, buffer, 1},
            "Argument 2 of add is a value of type String", new Object[] {buffer, buffer, "1"});

    refusals.forEach(
        (message, arguments) ->
            assertThatIllegalArgumentException()
                .isThrownBy(() -> add.launch(stream, ONE, ONE, 0, arguments))
                .withMessageContaining(message));
  }

  @Test
  void refusesAGridThatIsLongInY() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> module.function("idle").launch(stream, Dim3.of(1, 65_536), ONE, 0))
        .withMessageContaining("Put the long dimension in x");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Dim3.of(0))
        .withMessageContaining("x is 0");
  }

  @Test
  void largeSharedMemoryNeedsOptingIn() {
    CudaFunction idle = module.function("idle");
    int most = context.gpu().maxSharedMemoryPerBlock();

    assertThatExceptionOfType(CudaException.class)
        .isThrownBy(() -> idle.launch(stream, ONE, ONE, most))
        .withMessageContainingAll("idle", "49152 bytes", "allowDynamicSharedMemory");
    discardReports();
    assertThatIllegalArgumentException()
        .isThrownBy(() -> idle.allowDynamicSharedMemory(most + 1))
        .withMessageContaining("to " + most);
    idle.allowDynamicSharedMemory(most);
    idle.launch(stream, ONE, ONE, most);
    stream.synchronize();

    assertThat(idle.staticSharedMemory()).isZero();
    assertThat(idle.maxThreadsPerBlock()).isEqualTo(1024);
  }

  @Test
  void errorsNameTheKernelAndCarryTheCompilersLog() {
    assertThatExceptionOfType(CudaException.class)
        .isThrownBy(() -> module.function("absent"))
        .withMessageContainingAll("CUDA_ERROR_NOT_FOUND", "absent", "extern \"C\"");
    byte[] broken =
        (TestKernels.HEADER + ".visible .entry k() {\n frobnicate;\n ret;\n}").getBytes(UTF_8);
    assertThatExceptionOfType(CudaException.class)
        .isThrownBy(() -> context.loadModule(broken))
        .withMessageContainingAll("CUDA_ERROR_INVALID_PTX", "frobnicate");
    discardReports();
  }

  @Test
  void refusesAnImageThatWasCutShort() {
    byte[] fatbin =
        ByteBuffer.allocate(32)
            .order(ByteOrder.LITTLE_ENDIAN)
            .putInt(0xBA55ED50)
            .putShort((short) 1)
            .putShort((short) 16)
            .putLong(1000)
            .array();
    byte[] cubin = {0x7F, 'E', 'L', 'F', 2};

    assertThatIllegalArgumentException()
        .isThrownBy(() -> context.loadModule(fatbin))
        .withMessageContaining("32 bytes, but its header calls for 1016");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> context.loadModule(cubin))
        .withMessageContaining("cut short");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> context.loadModule(new byte[0]))
        .withMessageContaining("length is 0");
  }

  @Test
  @NeedsGpu(emulator = true)
  void hotCallsNeitherWaitNorAllocate() {
    DeviceBuffer buffer = bufferOf(0, 0);
    CudaEvent event = context.createEvent();
    long waits = Emulator.counter("hostWaits");
    long allocations = Emulator.counter("allocations");

    add.launch(stream, ONE, ONE, 0, buffer, buffer, 1);
    stream.copy(buffer.address() + 4, buffer.address(), 4);
    event.record(stream);

    assertThat(Emulator.counter("hostWaits")).isEqualTo(waits);
    assertThat(Emulator.counter("allocations")).isEqualTo(allocations);
    assertThat(read(buffer.address(), 2)).containsExactly(1, 1);
  }

  private static void discardReports() {
    if (Emulator.isActive()) {
      Emulator.takeReports();
    }
  }
}
