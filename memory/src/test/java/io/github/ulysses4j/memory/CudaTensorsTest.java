package io.github.ulysses4j.memory;

import static io.github.ulysses4j.memory.DType.BF16;
import static io.github.ulysses4j.memory.DType.F32;
import static io.github.ulysses4j.memory.DType.F64;
import static io.github.ulysses4j.memory.DType.I32;
import static io.github.ulysses4j.memory.DType.I64;
import static io.github.ulysses4j.memory.DType.U8;
import static io.github.ulysses4j.memory.internal.MemoryInternals.INTERNALS;
import static java.nio.charset.StandardCharsets.US_ASCII;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.CudaException;
import io.github.ulysses4j.bindings.cuda.CudaFunction;
import io.github.ulysses4j.bindings.cuda.DeviceBuffer;
import io.github.ulysses4j.bindings.cuda.Dim3;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import io.github.ulysses4j.memory.layout.Geometry;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What a GPU's tensors do beyond the {@link DeviceContract}. */
@NeedsGpu
class CudaTensorsTest {
  private static final byte[] TWICE =
      """
      .version 7.0
      .target sm_80
      .address_size 64
      .visible .entry twice(.param .u64 at) {
        .reg .b64 address;
        .reg .f32 x;
        ld.param.u64 address, [at];
        ld.global.f32 x, [address];
        add.f32 x, x, x;
        st.global.f32 [address], x;
        ret;
      }
      """
          .getBytes(US_ASCII);

  private CudaDevice device;
  private TensorArena arena;
  private TensorArena pinned;

  @BeforeEach
  void open() {
    device = CudaDevice.open(0);
    arena = TensorArena.on(device);
    pinned = TensorArena.on(device.pinned());
  }

  @AfterEach
  void close() {
    pinned.close();
    arena.close();
    device.close();
  }

  @Test
  void javaCannotTouchDeviceMemory() {
    Tensor tensor = arena.allocate(F32, 2);
    List<ThrowingCallable> touches =
        List.of(tensor::segment, () -> tensor.get(0), () -> tensor.set(new long[] {0}, 1));
    for (ThrowingCallable touch : touches) {
      assertThatExceptionOfType(UnsupportedOperationException.class)
          .isThrownBy(touch)
          .withMessageContainingAll("f32[2]", "cuda:0", "toFloatArray");
    }
    assertThatIllegalArgumentException()
        .isThrownBy(() -> tensor.on(Device.cpu()))
        .withMessageContaining("cpu cannot work on");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> device.addressOf(numbers(2)))
        .withMessageContaining("out of the reach of cuda:0");
  }

  @Test
  void poolThreadsAndYieldingVirtualThreadsSeeTheSameBytes() throws Exception {
    Tensor tensor = arena.copyOf(numbers(5));
    for (ExecutorService threads :
        List.of(Executors.newFixedThreadPool(2), Executors.newVirtualThreadPerTaskExecutor())) {
      try (threads) {
        var copies =
            threads.invokeAll(
                Collections.<Callable<float[]>>nCopies(
                    20,
                    () -> {
                      Tensor copy = arena.allocate(BF16, 5);
                      Thread.sleep(1);
                      copy.copyFrom(tensor);
                      Thread.sleep(1);
                      return copy.toFloatArray();
                    }));
        for (var copy : copies) {
          assertThat(copy.get()).containsExactly(0, 1, 2, 3, 4);
        }
      }
    }
  }

  @Test
  void theHostWaitsForQueuedWorkOnPinnedMemoryEvenAfterItIsReused() {
    Tensor staged = pinned.copyOf(numbers(2, 3));
    Tensor onGpu = arena.allocate(BF16, 3, 2).copyFrom(staged.transpose(0, 1));
    pinned.release(staged);
    Tensor reused = pinned.allocate(F32, 3, 2).fill(-1);
    assertThat(device.pinned().memory().systemAllocations()).isEqualTo(1);
    assertThat(reused.copyFrom(onGpu).get(2, 1)).isEqualTo(5);
    assertThat(reused.add(onGpu).toFloatArray()).containsExactly(0, 6, 2, 8, 4, 10);
  }

  @Test
  @NeedsGpu(emulator = true)
  void queuedWorkNeitherWaitsNorAllocates() {
    Tensor staged = pinned.allocate(F32, 100, 100).fill(1);
    Tensor a = arena.allocate(F32, 100, 100);
    Tensor b = arena.allocate(BF16, 100, 100);
    long waits = Emulator.counter("hostWaits");
    long allocations = Emulator.counter("allocations");
    a.copyFrom(numbers(100, 100)).copyFrom(staged).add(b.fill(2).transpose(0, 1));
    staged.copyFrom(a);
    assertThat(Emulator.counter("hostWaits")).isEqualTo(waits);
    assertThat(Emulator.counter("allocations")).isEqualTo(allocations);
    assertThat(staged.toFloatArray()).containsOnly(3);
  }

  @Test
  @NeedsGpu(emulator = true)
  void aBatchOfCopiesIsOneLaunch() {
    Tensor target = arena.allocate(F32, 3, 200);
    Tensor source = arena.copyOf(numbers(3, 200));
    device.synchronize();
    long launches = Emulator.counter("launches");
    device.copyAll(
        IntStream.range(0, 200).mapToObj(i -> target.select(1, i)).toList(),
        IntStream.range(0, 200).mapToObj(i -> source.select(1, i)).toList());
    assertThat(target.toFloatArray()).isEqualTo(numbers(3, 200).toFloatArray());
    assertThat(Emulator.counter("launches")).isEqualTo(launches + 1);
  }

  @Test
  void movesViewsWithMoreAxesThanAKernelTakes() {
    Tensor host = numbers(2, 3, 2, 3, 2, 3);
    Tensor reversed = reverseAxes(arena.copyOf(host));
    assertThat(arena.copyOf(reversed).toFloatArray()).isEqualTo(reverseAxes(host).toFloatArray());
  }

  @Test
  void convertsToAndFromHostArraysLargerThanOneStagingBuffer() {
    long[] values = LongStream.range(0, (16 << 20) / Long.BYTES + 3).toArray();
    double[] back = new double[values.length];
    Tensor onGpu = arena.copyOf(Tensor.wrap(MemorySegment.ofArray(values), I64, values.length));
    Tensor.wrap(MemorySegment.ofArray(back), F64, back.length).copyFrom(onGpu);
    assertThat(Arrays.mismatch(back, LongStream.of(values).asDoubleStream().toArray()))
        .isEqualTo(-1);

    Tensor narrowed =
        arena
            .allocate(I32, back.length)
            .copyFrom(Tensor.wrap(MemorySegment.ofArray(back), F64, back.length));
    long[] again = new long[values.length];
    Tensor.wrap(MemorySegment.ofArray(again), I64, again.length).copyFrom(narrowed);
    assertThat(Arrays.mismatch(again, values)).isEqualTo(-1);
  }

  @Test
  void reachesOffsetsPastFourGiB() {
    Tensor ends = arena.allocate(U8, 3, (1L << 31) + 8).slice(1, 1L << 31, 3);
    ends.fill(1).add(arena.allocate(U8, 3, 3).copyFrom(numbers(3, 3)));
    assertThat(ends.toFloatArray()).containsExactly(1, 2, 3, 4, 5, 6, 7, 8, 9);
  }

  @ParameterizedTest
  @CsvSource({"0,false", "1,false", "1,true"})
  @NeedsGpu(devices = 2)
  void movesBetweenDevicesInOrderWithBoth(int ordinal, boolean grant) {
    try (var other = CudaDevice.open(ordinal);
        var theirs = TensorArena.on(other)) {
      if (grant) {
        INTERNALS.grantAccess(device, other);
      }
      Tensor source = arena.copyOf(numbers(2, 3));
      Tensor plain = theirs.copyOf(source);
      Tensor turned = theirs.allocate(BF16, 3, 2).fill(1).add(source.transpose(0, 1));
      assertThat(source.fill(-1).toFloatArray()).containsOnly(-1);
      assertThat(plain.toFloatArray()).containsExactly(0, 1, 2, 3, 4, 5);
      assertThat(turned.toFloatArray()).containsExactly(1, 4, 2, 5, 3, 6);
    }
  }

  @Test
  void worksOnTheCallersPointerInPlace() {
    try (DeviceBuffer buffer = device.context().allocate(24)) {
      Tensor whole = device.wrap(buffer.address(), F32, 6).fill(0);
      Tensor odd = device.wrap(buffer.address() + 4, F32, new long[] {3}, new long[] {2});
      odd.add(numbers(3));
      assertThat(whole.toFloatArray()).containsExactly(0, 0, 0, 1, 0, 2);
      assertThat(Overlaps.between(whole, odd.slice(0, 1, 1))).isTrue();
      assertThat(Overlaps.between(whole, arena.allocate(F32, 6))).isFalse();
      assertThat(Overlaps.between(whole, numbers(6))).isFalse();
    }
  }

  @Test
  void refusesPointersThatWouldFault() {
    long address = device.addressOf(arena.allocate(F32, 16));
    long onHost = device.addressOf(pinned.allocate(F32, 16));
    Map<String, ThrowingCallable> refusals =
        Map.of(
            "not aligned", () -> device.wrap(address + 2, F32, 1),
            "0x0 is not in the memory of cuda:0", () -> device.wrap(0, F32, 1),
            "use Tensor.wrap", () -> device.wrap(onHost, F32, 1),
            "but the allocation", () -> device.wrap(address, F32, 1L << 40));
    refusals.forEach(
        (words, call) ->
            assertThatIllegalArgumentException().isThrownBy(call).withMessageContaining(words));
  }

  @Test
  @NeedsGpu(emulator = true)
  void keepsAScratchBufferForTheNextCopyHoweverMuchIsInUse() {
    arena.allocate(U8, 1 << 30);
    Tensor column = arena.allocate(F32, 1024, 2).fill(1).select(1, 0);
    long free = device.context().freeMemory();

    assertThat(column.toFloatArray()).containsOnly(1);
    device.synchronize();

    assertThat(device.context().freeMemory()).isEqualTo(free - column.byteSize());
    device.memory().trim();
    assertThat(device.context().freeMemory()).isEqualTo(free);
  }

  @Test
  void refusesAPointerOfAnotherContext() {
    try (var other = CudaContext.create(device.gpu());
        DeviceBuffer buffer = other.allocate(4)) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> device.wrap(buffer.address(), F32, 1))
          .withMessageContaining("Check the GPU and the context");
    }
  }

  @Test
  @NeedsGpu(emulator = true)
  void trimmingGivesMemoryBackToTheGpu() {
    long free = device.context().freeMemory();
    arena.release(arena.allocate(U8, 256 << 20));
    assertThat(device.context().freeMemory()).isLessThan(free);
    device.memory().trim();
    assertThat(device.context().freeMemory()).isEqualTo(free);
  }

  @Test
  void aCallersKernelSeesATensorThatIsClosedStraightAfterTheLaunch() {
    CudaFunction twice = device.load(TWICE).function("twice");
    Tensor value = arena.allocate(F32, 1).fill(21);
    launch(twice, value, device.addressOf(value));
    Tensor copy = arena.copyOf(value);
    arena.release(value);
    arena.allocate(F32, 1).fill(0);
    assertThat(copy.toFloatArray()).containsExactly(42);
    assertThat(device.load(TWICE.clone()))
        .isSameAs(device.load(TWICE))
        .isNotSameAs(device.communication().load(TWICE));
  }

  @Test
  @NeedsGpu(emulator = true)
  void aFaultOnTheGpuIsThrownAndEverythingStillCloses() {
    Tensor value = pinned.allocate(F32, 1);
    launch(device.load(TWICE).function("twice"), value, 64);
    assertThatExceptionOfType(CudaException.class)
        .isThrownBy(value::toFloatArray)
        .matches(CudaException::isSticky);
    assertThatExceptionOfType(CudaException.class).isThrownBy(device::synchronize);
    close();
    assertThat(Emulator.takeReports()).anyMatch(report -> report.contains("twice"));
  }

  @Test
  void aGuardStopsEveryWayOfReadingAResult() {
    Tensor tensor = arena.allocate(F32, 1).fill(1);
    Tensor staged = pinned.copyOf(tensor);
    Runnable check =
        () -> {
          throw new IllegalStateException("cut short");
        };
    try (var _ = INTERNALS.guardWaits(device.communication(), check);
        Event event = device.record()) {
      List<ThrowingCallable> reads =
          List.of(tensor::toFloatArray, staged::segment, event::synchronize, device::synchronize);
      for (ThrowingCallable read : reads) {
        assertThatIllegalStateException().isThrownBy(read).withMessage("cut short");
      }
    }
    assertThat(tensor.toFloatArray()).containsExactly(1);
  }

  @Test
  void refusesMoreThanTheGpuHasAndStaysUsable() {
    assertThatExceptionOfType(MemoryLimitException.class)
        .isThrownBy(() -> arena.allocate(U8, 1L << 44))
        .withMessageContaining("The system refused");
    assertThat(arena.allocate(F32, 1).fill(1).toFloatArray()).containsExactly(1);
  }

  @Test
  void savesDeviceTensors(@TempDir Path folder) throws IOException {
    Path path = folder.resolve("gpu.safetensors");
    Safetensors.write(path, Map.of("x", arena.copyOf(numbers(2, 2))), Map.of());
    try (var file = Safetensors.open(path)) {
      assertThat(arena.copyOf(file.get("x")).toFloatArray()).containsExactly(0, 1, 2, 3);
    }
  }

  @Test
  @NeedsGpu(devices = 2, emulator = true, cublas = true)
  void freesItsGpuResourcesWithItsLastTensor() {
    List<Long> before = liveObjects();
    var other = CudaDevice.open(1);
    var theirs = TensorArena.on(other);
    Tensor a = theirs.allocate(F32, 2, 2).fill(1);
    Tensor wrapped = other.wrap(other.addressOf(a), F32, 4);
    Tensor staged = pinned.copyOf(Matmul.multiply(theirs.allocate(F32, 2, 2), a, a));
    Event event = other.record();
    other.close();
    assertThat(wrapped.toFloatArray()).containsOnly(1);
    theirs.close();
    assertThat(event.isDone()).isTrue();
    assertThat(staged.toFloatArray()).containsOnly(2);
    assertThatIllegalStateException().isThrownBy(wrapped::toFloatArray);
    pinned.close();
    device.pinned().memory().trim();
    assertThat(liveObjects()).isEqualTo(before);
  }

  private void launch(CudaFunction kernel, Tensor used, long address) {
    device.submit(List.of(used), s -> kernel.launch(s, Dim3.of(1), Dim3.of(1), 0, address));
  }

  private static List<Long> liveObjects() {
    return Stream.of("Allocations", "Streams", "Events", "Modules", "Contexts", "Handles")
        .map(kind -> Emulator.counter("live" + kind))
        .toList();
  }

  private static Tensor reverseAxes(Tensor tensor) {
    return tensor.transpose(0, 5).transpose(1, 4).transpose(2, 3);
  }

  private static Tensor numbers(long... shape) {
    float[] values = new float[(int) Geometry.contiguous(shape).count];
    for (int i = 0; i < values.length; i++) {
      values[i] = i;
    }
    return Tensor.wrap(values, shape);
  }
}
