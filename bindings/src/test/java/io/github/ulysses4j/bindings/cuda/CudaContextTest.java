package io.github.ulysses4j.bindings.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.ulysses4j.bindings.cuda.raw.cuda_h;
import io.github.ulysses4j.bindings.fixture.OnOneGpu;
import io.github.ulysses4j.bindings.testing.Emulator;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import java.lang.foreign.MemorySegment;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Test;

class CudaContextTest extends OnOneGpu {
  @Test
  void describesEachGpu() {
    List<Gpu> gpus = Cuda.devices();

    assertThat(Cuda.unavailableReason()).isEmpty();
    assertThat(Cuda.driverVersion()).isGreaterThanOrEqualTo(12_000);
    assertThat(Cuda.library().path()).exists();
    assertThat(gpus).hasSize(Cuda.deviceCount()).startsWith(context.gpu());
    assertThat(gpus.stream().map(Gpu::uuid)).doesNotHaveDuplicates();
    assertThat(context.gpu().computeCapability()).isGreaterThanOrEqualTo(75);
    assertThat(context.gpu().multiprocessors()).isPositive();
    assertThat(context.gpu().canAccess(context.gpu())).isFalse();
    assertThat(context.freeMemory()).isPositive().isLessThanOrEqualTo(context.gpu().totalMemory());
    assertThatIllegalArgumentException()
        .isThrownBy(() -> Cuda.device(gpus.size()))
        .withMessageContaining("no GPU " + gpus.size());
  }

  @Test
  void failureHasTheCallTheNameAndTheCode() {
    assertThatExceptionOfType(CudaException.class)
        .isThrownBy(() -> context.allocate(1L << 50))
        .withMessageStartingWith("cuMemAlloc_v2 failed with CUDA_ERROR_OUT_OF_MEMORY (2)")
        .satisfies(
            e ->
                assertThat(
                        List.<Object>of(
                            e.call(), e.statusName(), e.code(), e.isOutOfMemory(), e.isSticky()))
                    .containsExactly("cuMemAlloc_v2", "CUDA_ERROR_OUT_OF_MEMORY", 2, true, false));
    assertThat(context.failure()).isEmpty();
  }

  @Test
  void callsLeaveNoContextCurrentOnAThreadThatHadNone() {
    try (var other = CudaContext.create(context.gpu())) {
      other.allocate(4).close();
      assertThat(read(bufferOf(5).address(), 1)).containsExactly(5);
      assertThatThrownBy(() -> context.allocate(1L << 50)).isInstanceOf(CudaException.class);
      assertThat(CudaContext.current()).isEmpty();
    }
    assertThat(CudaContext.current()).isEmpty();
  }

  @Test
  void callsLeaveTheCallersContextCurrent() {
    try (var callers = CudaContext.create(context.gpu())) {
      int same =
          callers.call(
              () -> {
                assertThat(read(bufferOf(5).address(), 1)).containsExactly(5);
                CudaContext.create(context.gpu()).close();
                return CudaContext.current().orElseThrow().isSameAs(callers) ? 1 : 0;
              });
      assertThat(same).isOne();
      assertThat(callers.isSameAs(context)).isFalse();
    }
  }

  @Test
  void poolThreadsAndYieldingVirtualThreadsSeeTheSameBytes() throws Exception {
    int[] values = new Random(1).ints(100).toArray();
    long source = bufferOf(values).address();
    Callable<int[]> copy =
        () -> {
          try (var own = context.createStream();
              var buffer = context.allocate(400)) {
            for (int i = 0; i < 4; i++) {
              own.copy(buffer.address() + 100L * i, source + 100L * i, 100);
              Thread.sleep(1);
            }
            int[] seen = new int[100];
            own.download(MemorySegment.ofArray(seen), buffer.address());
            assertThat(CudaContext.current()).isEmpty();
            return seen;
          }
        };

    for (ExecutorService threads :
        List.of(Executors.newFixedThreadPool(3), Executors.newVirtualThreadPerTaskExecutor())) {
      try (threads) {
        for (Future<int[]> seen : threads.invokeAll(Collections.nCopies(16, copy))) {
          assertThat(seen.get()).isEqualTo(values);
        }
      }
    }
  }

  @Test
  void borrowedContextAndStreamOutliveTheirBorrowers() {
    DeviceBuffer buffer = bufferOf(0, 0);
    try (var borrowed = CudaContext.borrow(context.handle());
        var callers = borrowed.borrowStream(stream.handle())) {
      assertThat(borrowed.gpu()).isEqualTo(context.gpu());
      callers.fillInts(buffer.address(), 7, 1);
    }
    stream.synchronize();
    try (var nullStream = context.nullStream()) {
      nullStream.fillInts(buffer.address() + 4, 8, 1);
      nullStream.synchronize();
    }

    assertThat(read(buffer.address(), 2)).containsExactly(7, 8);
  }

  @Test
  void refusesHandlesThatDoNotFit() {
    try (var other = CudaContext.create(context.gpu())) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> other.borrowStream(stream.handle()))
          .withMessageContaining("its own context");
      assertThatIllegalArgumentException()
          .isThrownBy(() -> other.createEvent().record(stream))
          .withMessageContaining("one context");
    }
    assertThatIllegalArgumentException()
        .isThrownBy(() -> CudaContext.borrow(MemorySegment.NULL))
        .withMessageContaining("CUcontext");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> context.borrowStream(cuda_h.CU_STREAM_PER_THREAD()))
        .withMessageContaining("each thread");
  }

  @Test
  void closingAContextEndsEverythingInIt() {
    DeviceBuffer buffer = context.allocate(4);
    CudaEvent event = context.createEvent();
    CudaStream borrowed = context.nullStream();
    CudaMemoryPool pool = context.createMemoryPool();
    CudaFunction function = context.loadModule(TestKernels.IMAGE).function("idle");
    MemorySegment pinned = context.allocatePinned(4).segment();

    context.close();
    buffer.close();

    List<Runnable> uses =
        List.of(
            buffer::address,
            event::query,
            stream::synchronize,
            borrowed::query,
            pool::handle,
            function::maxThreadsPerBlock,
            context::createStream,
            () -> pinned.get(JAVA_INT, 0));
    assertThat(uses)
        .allSatisfy(
            use ->
                assertThatIllegalStateException()
                    .isThrownBy(use::run)
                    .withMessageContaining("closed"));
  }

  @Test
  @NeedsGpu(emulator = true)
  void closingAContextLeavesNothingAlive() {
    List<String> counters =
        List.of("liveAllocations", "liveStreams", "liveEvents", "liveModules", "liveContexts");
    List<Long> before = counters.stream().map(Emulator::counter).toList();

    try (var other = CudaContext.create(context.gpu())) {
      other.createStream().fillInts(other.allocate(4).address(), 1, 1);
      other.allocatePinned(4);
      other.createEvent();
      other.loadModule(TestKernels.IMAGE);
      assertThat(Emulator.counter("liveAllocations")).isEqualTo(before.getFirst() + 2);
    }

    assertThat(counters.stream().map(Emulator::counter)).isEqualTo(before);
  }

  @Test
  @NeedsGpu(emulator = true) // on a real GPU the fault would make CUDA unusable in this process
  void kernelFaultIsStickyAndClosingDoesNotRepeatIt() {
    try (var doomed = CudaContext.create(context.gpu())) {
      CudaStream queue = doomed.createStream();
      DeviceBuffer small = doomed.allocate(4);
      doomed
          .loadModule(TestKernels.IMAGE)
          .function("add")
          .launch(queue, Dim3.of(1), Dim3.of(1), 0, 256L, small, 0);

      assertThatExceptionOfType(CudaException.class)
          .isThrownBy(queue::synchronize)
          .matches(CudaException::isSticky)
          .withMessageContaining("CUDA_ERROR_ILLEGAL_ADDRESS");
      assertThatExceptionOfType(CudaException.class)
          .isThrownBy(() -> doomed.allocate(4))
          .matches(CudaException::isSticky);
      assertThat(doomed.failure().map(CudaException::call)).hasValue("cuStreamSynchronize");
    }
    assertThat(Emulator.takeReports()).isNotEmpty();
  }
}
