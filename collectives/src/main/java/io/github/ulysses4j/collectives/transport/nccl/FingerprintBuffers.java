package io.github.ulysses4j.collectives.transport.nccl;

import io.github.ulysses4j.bindings.cuda.CudaException;
import io.github.ulysses4j.bindings.cuda.CudaStream;
import io.github.ulysses4j.bindings.nccl.NcclComm;
import io.github.ulysses4j.bindings.nccl.NcclType;
import io.github.ulysses4j.collectives.transport.DataChecks;
import io.github.ulysses4j.collectives.transport.Fingerprint;
import io.github.ulysses4j.collectives.transport.FingerprintCheck;
import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.DType;
import io.github.ulysses4j.memory.TensorArena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Optional;
import java.util.stream.IntStream;

/**
 * The buffers through which fingerprints travel with no allocation and no host wait: one ring of
 * slots in pinned memory, and an equal one in device memory. A slot holds a call's outgoing
 * fingerprints, and then its incoming ones. The device ring is outside the device's tensor pool, so
 * that the pool's counts are of tensors only. The world's transport owns the buffers.
 */
final class FingerprintBuffers implements AutoCloseable {
  private static final long USUAL_BYTES = 8L << 20;
  private static final int FEWEST_SLOTS = 8;
  private static final int MOST_SLOTS = 256;

  private final long slotBytes;

  /** How many calls may be under way at once. */
  final int slots;

  private final CudaStream stream;
  private final TensorArena pinned;
  private final MemorySegment onHost;
  private final long onDevice;
  private int next;

  /**
   * Both rings come from caching allocators, the pinned pool and the stream's own. A plain free
   * would wait for NCCL kernels, which may be waiting for this rank.
   */
  FingerprintBuffers(CudaDevice device, int ranks) {
    slotBytes = 2L * Math.max(1, ranks - 1) * Fingerprint.BYTES;
    slots = Math.clamp(USUAL_BYTES / slotBytes, FEWEST_SLOTS, MOST_SLOTS);
    stream = device.communication().stream();
    pinned = TensorArena.on(device.pinned());
    try {
      onHost = pinned.allocate(DType.U8, slots * slotBytes).segment();
      // Puts a block for the report of DataChecks into the pinned pool now, because pinning it
      // later could wait for NCCL.
      pinned.release(pinned.allocate(DType.I64, DataChecks.REPORT_WORDS));
      onDevice = stream.allocate(slots * slotBytes);
    } catch (RuntimeException e) {
      pinned.close();
      throw e;
    }
  }

  /** Queues an exchange with every peer, and returns the slot in which the answers will be. */
  int exchange(FingerprintCheck own, NcclComm comm) {
    int slot = next;
    next = (next + 1) % slots;
    long half = (long) own.count() * Fingerprint.BYTES;
    // The zeroed incoming half is uploaded too, so that an earlier call's fingerprint is never
    // mistaken for one that did not arrive.
    MemorySegment staged = onHost.asSlice(slot * slotBytes, 2 * half).fill((byte) 0);
    for (int i = 0; i < own.count(); i++) {
      own.outgoing(i).writeTo(entry(slot, i));
    }
    long outgoing = onDevice + slot * slotBytes;
    stream.copyToDevice(outgoing, staged);
    comm.group(
        group -> {
          for (int i = 0; i < own.count(); i++) {
            long at = outgoing + (long) i * Fingerprint.BYTES;
            group.send(at, Fingerprint.BYTES, NcclType.UINT8, own.worldRank(i), stream);
            group.receive(at + half, Fingerprint.BYTES, NcclType.UINT8, own.worldRank(i), stream);
          }
        });
    stream.copyToHost(staged.asSlice(half), outgoing + half);
    return slot;
  }

  /** Reads a slot whose exchange has ended, up to the first bytes that are not a fingerprint. */
  List<Fingerprint> answers(int slot, int count) {
    return IntStream.range(count, 2 * count)
        .mapToObj(index -> Fingerprint.readFrom(entry(slot, index)))
        .takeWhile(Optional::isPresent)
        .map(Optional::orElseThrow)
        .toList();
  }

  /** Call this only after the stream has finished all exchanges. */
  @Override
  public void close() {
    try (pinned) {
      stream.free(onDevice);
    } catch (CudaException deviceFault) {
      // A context that has faulted refuses every call, and its memory goes with it.
    }
  }

  private ByteBuffer entry(int slot, int index) {
    long offset = slot * slotBytes + (long) index * Fingerprint.BYTES;
    return onHost.asSlice(offset, Fingerprint.BYTES).asByteBuffer();
  }
}
