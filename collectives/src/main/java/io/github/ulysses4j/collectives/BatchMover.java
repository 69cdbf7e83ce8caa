package io.github.ulysses4j.collectives;

import io.github.ulysses4j.memory.CudaDevice;
import io.github.ulysses4j.memory.Device;
import io.github.ulysses4j.memory.Tensor;
import io.github.ulysses4j.memory.internal.Siblings;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/** The receiver copies straight from its senders' views; a GPU does a batch in one kernel. */
final class BatchMover implements Carrier {
  private BatchMover() {}

  /** Opens each GPU's pool to the other ranks. Where it cannot, copies go through a buffer. */
  static List<Carrier> connect(List<Device> devices) {
    List<CudaDevice> gpus =
        devices.stream().filter(CudaDevice.class::isInstance).map(CudaDevice.class::cast).toList();
    for (CudaDevice owner : gpus) {
      gpus.stream()
          .filter(reader -> reader != owner)
          .forEach(reader -> Siblings.MEMORY.grantAccess(owner, reader));
    }
    return Collections.nCopies(devices.size(), new BatchMover());
  }

  @Override
  public void carry(PostedRound own, List<MatchedViews> batch) {
    Device stream = own.handover.stream();
    var copies = new CopyBatch();
    Set<StreamFence> senders = new LinkedHashSet<>();
    for (MatchedViews match : batch) {
      Tensor source = match.source();
      // Any other copy between devices orders their streams by itself, though one after another.
      if (match.sender() != own && canReadInPlace(match)) {
        senders.add(match.sender().handover);
        source = source.on(stream);
      }
      copies.add(match.target(), source);
    }
    own.handover.awaitWrites(senders);
    try {
      copies.runOn(stream);
    } finally {
      own.handover.announceReads(senders);
    }
  }

  private static boolean canReadInPlace(MatchedViews match) {
    return match.source().elementCount() > 0
        && match.receiver().handover.stream() instanceof CudaDevice reader
        && match.target().device() == reader
        && match.sender().handover.stream() instanceof CudaDevice writer
        && match.source().device() == writer
        && Siblings.MEMORY.canAddress(reader, match.source());
  }
}
