package io.github.ulysses4j.memory;

import static io.github.ulysses4j.memory.DType.F32;
import static io.github.ulysses4j.memory.DType.U8;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.bindings.testing.UnboundDriver;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** A device inside a program that uses parts of the driver that the library does not. */
@NeedsGpu
class CudaHostProgramTest {
  private static final long PART = 2 << 20;

  private final Arena cells = Arena.ofAuto();
  private final MemorySegment out = cells.allocate(JAVA_LONG);
  private CudaDevice device;

  @BeforeEach
  void open() {
    device = CudaDevice.open(0);
  }

  @AfterEach
  void close() {
    device.close();
  }

  @Test
  void wrapsOnlyTheMappedPartsOfGrowableMemory() {
    call("cuMemAddressReserve", out.address(), 5 * PART, 0, 0, 0);
    long base = out.get(JAVA_LONG, 0);
    List<Long> mapped = List.of(base, base + PART, base + 3 * PART);
    mapped.forEach(this::map);
    try {
      assertThat(device.wrap(base, U8, 2 * PART).byteSize()).isEqualTo(2 * PART);
      assertThat(device.wrap(base + 4 * PART - 8, F32, 2).fill(3).toFloatArray())
          .containsExactly(3, 3);

      for (long bytes : List.of(2 * PART + 1, 4 * PART)) {
        assertThatIllegalArgumentException()
            .isThrownBy(() -> device.wrap(base, U8, bytes))
            .withMessageContaining("but the allocation");
      }
      for (long unmapped : List.of(base + 2 * PART, base + 4 * PART)) {
        assertThatIllegalArgumentException()
            .isThrownBy(() -> device.wrap(unmapped, U8, 1))
            .withMessageContaining("is not in the memory of");
      }
    } finally {
      mapped.forEach(address -> call("cuMemUnmap", address, PART));
      call("cuMemAddressFree", base, 5 * PART);
    }
  }

  @Test
  @NeedsGpu(emulator = true) // on hardware the graph would be left over
  void refusesToWorkOnAStreamThatIsCapturing() {
    long stream = device.stream().handle().address();
    try (var arena = TensorArena.on(device)) {
      Tensor tensor = arena.allocate(F32, 2).fill(1);
      call("cuStreamBeginCapture_v2", stream, 0);
      try {
        List<Runnable> uses = List.of(() -> tensor.fill(2), () -> arena.allocate(U8, PART));
        assertThat(uses)
            .allSatisfy(
                use ->
                    assertThatIllegalStateException()
                        .isThrownBy(use::run)
                        .withMessageContainingAll("cuda:0", "CUDA graph", "End the capture"));
      } finally {
        call("cuStreamEndCapture", stream, out.address());
      }
      assertThat(tensor.toFloatArray()).containsExactly(1, 1);
    }
  }

  private void map(long address) {
    // A CUmemAllocationProp and a CUmemAccessDesc for GPU 0: pinned, and open to reads and writes.
    MemorySegment properties = cells.allocateFrom(JAVA_INT, 1, 0, 1, 0, 0, 0, 0, 0);
    MemorySegment access = cells.allocateFrom(JAVA_INT, 1, 0, 3);
    call("cuMemCreate", out.address(), PART, properties.address(), 0);
    long handle = out.get(JAVA_LONG, 0);
    call("cuMemMap", address, PART, 0, handle, 0);
    call("cuMemRelease", handle);
    call("cuMemSetAccess", address, PART, access.address(), 1);
  }

  private void call(String function, long... arguments) {
    UnboundDriver.call(device.context(), function, arguments);
  }
}
