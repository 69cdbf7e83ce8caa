package io.github.ulysses4j.bindings.cuda;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.github.ulysses4j.bindings.fixture.OnOneGpu;
import io.github.ulysses4j.bindings.testing.NeedsGpu;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;

class MemoryTest extends OnOneGpu {
  @Test
  void pinnedMemoryGoesToTheDeviceAndBack() {
    try (var in = context.allocatePinned(12);
        var out = context.allocatePinned(12);
        var buffer = context.allocate(12)) {
      in.segment().copyFrom(MemorySegment.ofArray(new int[] {1, 2, 3}));
      stream.copyToDevice(buffer.address(), in.segment());
      stream.fillBytes(buffer.address() + 4, (byte) 0xFF, 4);
      stream.copyToHost(out.segment().asSlice(0, 8), buffer.address());
      stream.copy(out.address() + 8, buffer.address() + 8, 4);
      stream.synchronize();

      assertThat(stream.query()).isTrue();
      assertThat(out.segment().toArray(JAVA_INT)).containsExactly(1, -1, 3);
    }
  }

  @Test
  void arrayLargerThanTheStagingBufferArrivesWhole() {
    int[] values = new Random(2).ints((4 << 20) + 3).toArray();

    assertThat(Arrays.mismatch(read(bufferOf(values).address(), values.length), values))
        .isEqualTo(-1);
  }

  @Test
  void freesPinnedMemoryOnlyAfterTheCopyIntoIt() {
    long address;
    try (var pinned = context.allocatePinned(4096)) {
      address = pinned.address();
      assertThat(context.pointerInfo(address).map(PointerInfo::kind))
          .hasValue(PointerInfo.Kind.PINNED_HOST);
      stream.copyToHost(pinned.segment().asSlice(0, 4), bufferOf(9).address());
    }

    assertThat(stream.query()).isTrue();
    assertThat(context.pointerInfo(address)).isEmpty();
  }

  @Test
  void pinnedSegmentThrowsAfterClose() {
    PinnedBuffer pinned = context.allocatePinned(8);
    MemorySegment segment = pinned.segment();
    pinned.close();
    pinned.close();

    assertThatIllegalStateException().isThrownBy(() -> segment.get(JAVA_INT, 0));
    assertThatIllegalStateException()
        .isThrownBy(() -> stream.copyToDevice(context.allocate(8).address(), segment));
    assertThatIllegalStateException()
        .isThrownBy(pinned::segment)
        .withMessageContaining("PinnedBuffer is closed");
  }

  @Test
  void pointerInfoFindsTheAllocationThatContainsAnAddress() {
    DeviceBuffer buffer = context.allocate(1000);

    PointerInfo info = context.pointerInfo(buffer.address() + 999).orElseThrow();

    assertThat(info)
        .isEqualTo(
            new PointerInfo(PointerInfo.Kind.DEVICE, 0, context.handle(), buffer.address(), 1000));
    assertThat(info.contains(buffer.address() + 1, 999)).isTrue();
    assertThat(info.contains(buffer.address() + 1, 1000)).isFalse();
    assertThat(info.contains(buffer.address() - 1, 1)).isFalse();
    assertThat(info.contains(buffer.address() + 1, Long.MAX_VALUE)).isFalse();
  }

  @Test
  void eventOrdersPoolMemoryBetweenStreams() {
    try (var pool = context.createMemoryPool();
        var producer = context.createStream(context.highestStreamPriority());
        var filled = context.createEvent()) {
      pool.setReleaseThreshold(Long.MAX_VALUE);
      long address = pool.allocate(8, producer);
      producer.fillInts(address, 3, 2);
      filled.record(producer);
      stream.waitFor(filled);
      long copy = stream.allocate(8);
      stream.copy(copy, address, 8);
      pool.free(address, stream);

      assertThat(read(copy, 2)).containsExactly(3, 3);
      assertThat(filled.query()).isTrue();
      stream.free(copy);
      stream.synchronize();
      pool.trimTo(0);
    }
  }

  @Test
  @NeedsGpu(devices = 2)
  void copiesFromAnotherGpu() {
    DeviceBuffer here = bufferOf(0, 0);
    try (var peer = CudaContext.retainPrimary(Cuda.device(1))) {
      CudaStream there = peer.createStream();
      CudaMemoryPool pool = peer.createMemoryPool();
      long address = pool.allocate(4, there);
      there.upload(address, MemorySegment.ofArray(new int[] {4}));

      stream.copyPeer(here.address(), context, address, peer, 4);
      assertThat(read(here.address(), 1)).containsExactly(4);
      assertThat(context.pointerInfo(address).map(PointerInfo::deviceOrdinal)).hasValue(1);

      if (context.gpu().canAccess(peer.gpu())) {
        pool.grantAccess(context.gpu());
        context
            .loadModule(TestKernels.IMAGE)
            .function("add")
            .launch(stream, Dim3.of(1), Dim3.of(1), 0, here, address, 1);
        assertThat(read(here.address(), 1)).containsExactly(5);
      }
      pool.free(address, there);
      there.synchronize();
    }
  }

  @Test
  void onlyTimingEventsMeasureElapsedTime() {
    CudaEvent start = context.createTimingEvent();
    CudaEvent end = context.createTimingEvent();
    start.record(stream);
    stream.fillBytes(context.allocate(1 << 20).address(), (byte) 0, 1 << 20);
    end.record(stream);

    assertThat(end.elapsedSince(start)).isPositive();
    assertThatIllegalArgumentException()
        .isThrownBy(() -> end.elapsedSince(context.createEvent()))
        .withMessageContaining("createTimingEvent");
  }

  @Test
  void refusesBadCopiesAndIgnoresEmptyOnes() {
    long address = context.allocate(16).address();
    MemorySegment host = context.allocatePinned(16).segment();
    Map<String, Runnable> refusals =
        Map.of(
            "Java heap", () -> stream.copyToDevice(address, MemorySegment.ofArray(new int[1])),
            "read-only", () -> stream.copyToHost(host.asReadOnly(), address),
            "is -1, but must be at least 0", () -> stream.copy(address, address + 8, -1),
            "source has the address 0", () -> stream.copy(address, 0, 4),
            "multiple of 4", () -> stream.fillInts(address + 2, 0, 1),
            "is 0, but must be at least 1", () -> context.allocate(0));

    refusals.forEach(
        (message, call) ->
            assertThatIllegalArgumentException()
                .isThrownBy(call::run)
                .withMessageContaining(message));
    stream.copy(0, 0, 0);
    stream.upload(0, MemorySegment.ofArray(new int[0]));
    assertThat(stream.query()).isTrue();
  }
}
