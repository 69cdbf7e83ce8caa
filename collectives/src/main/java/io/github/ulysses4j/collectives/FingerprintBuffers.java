package io.github.ulysses4j.collectives;

import io.github.ulysses4j.bindings.cuda.CudaContext;
import io.github.ulysses4j.bindings.cuda.CudaStream;
import io.github.ulysses4j.bindings.cuda.DeviceBuffer;
import io.github.ulysses4j.bindings.cuda.PinnedBuffer;
import io.github.ulysses4j.bindings.nccl.NcclComm;
import io.github.ulysses4j.bindings.nccl.NcclType;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/**
 * A ring of slots, in pinned and in device memory alike, through which fingerprints travel with no
 * allocation and no host wait. A slot holds a call's outgoing fingerprints, then its incoming ones.
 * It is outside the device's pool, whose counts are of tensors. An {@link NcclLink} owns it.
 */
final class FingerprintBuffers implements AutoCloseable {
  private static final long USUAL_BYTES = 8L << 20;
  private static final int FEWEST_SLOTS = 8;
  private static final int MOST_SLOTS = 256;

  private final long slotBytes;
  private final int slots;
  private final PinnedBuffer onHost;
  private final DeviceBuffer onDevice;
  private int next;

  FingerprintBuffers(CudaContext context, int ranks) {
    slotBytes = 2L * Math.max(1, ranks - 1) * Fingerprint.BYTES;
    slots = Math.clamp(USUAL_BYTES / slotBytes, FEWEST_SLOTS, MOST_SLOTS);
    onHost = context.allocatePinned(slots * slotBytes);
    try {
      onDevice = context.allocate(slots * slotBytes);
    } catch (RuntimeException e) {
      onHost.close();
      throw e;
    }
  }

  /** Returns how many calls may be under way at once. */
  int slots() {
    return slots;
  }

  /** Queues an exchange with every peer, and returns the slot in which the answers will be. */
  int exchange(Fingerprints own, NcclComm comm, CudaStream stream) {
    int slot = next;
    next = (next + 1) % slots;
    long half = (long) own.count() * Fingerprint.BYTES;
    // The zeros go up too, so that an earlier call's answer cannot pass for one that never came.
    MemorySegment staged = onHost.segment().asSlice(slot * slotBytes, 2 * half).fill((byte) 0);
    for (int i = 0; i < own.count(); i++) {
      own.outgoing(i).writeTo(entry(slot, i));
    }
    long outgoing = onDevice.address() + slot * slotBytes;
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

  /** Reads a slot whose exchange has ended. The list stops short at an answer that is not one. */
  List<Fingerprint> answers(int slot, int count) {
    List<Fingerprint> answers = new ArrayList<>();
    while (answers.size() < count) {
      Optional<Fingerprint> answer = Fingerprint.readFrom(entry(slot, count + answers.size()));
      if (answer.isEmpty()) {
        break;
      }
      answers.add(answer.get());
    }
    return answers;
  }

  @Override
  public void close() {
    try (onHost) {
      onDevice.close();
    }
  }

  private ByteBuffer entry(int slot, int index) {
    long offset = slot * slotBytes + (long) index * Fingerprint.BYTES;
    return onHost.segment().asSlice(offset, Fingerprint.BYTES).asByteBuffer();
  }
}
